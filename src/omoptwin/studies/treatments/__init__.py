"""What outcome follows these treatments in this patient? ADTEP, and adjusted effects."""
