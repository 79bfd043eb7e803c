"""Can we classify everyone with few labelled charts? A semi-supervised GAN on a graph."""
