"""What the predicting studies share: features, baselines, cross-fitting and stacking."""
