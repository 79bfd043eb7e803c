"""Patient journeys: twins that continue a patient's visits and warn of drop-out (ClinicalGAN)."""
