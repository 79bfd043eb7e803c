"""Scores of fidelity, privacy, survival and prediction: arrays in, numbers out."""
