"""A simulated hospital and trials with planted, known truths."""
