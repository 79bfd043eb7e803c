"""ADTEP on made-up patients of a usual size: five folds and the final model, three penalties."""

from dataclasses import replace

import numpy as np
import torch

from omoptwin.studies.treatments.fitting import fit_networks
from omoptwin.studies.treatments.recipes import default_recipe


def workload(rng: torch.Generator, steps: int) -> None:
    draws, count = np.random.default_rng(0), 3000
    inputs = np.c_[draws.normal(size=(count, 100)), draws.integers(0, 2, (count, 10))]
    masks = [np.arange(count) % 5 != fold for fold in range(6)]
    recipe = replace(default_recipe(count, 100, 10, "standard"), steps=steps)
    fit_networks(recipe, inputs, draws.integers(0, 2, count), masks, rng)
