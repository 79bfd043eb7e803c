"""What the models share: column encoding, stacked layers, adversarial losses, the model store."""
