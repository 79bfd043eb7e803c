"""LINE, the generator and the semi-supervised GAN on made-up patients of a usual size."""

from dataclasses import replace

import numpy as np
import torch

from omoptwin.studies.labels.fitting import Ground, fit_networks, pretrain
from omoptwin.studies.labels.generator import Layout
from omoptwin.studies.labels.line import line
from omoptwin.studies.labels.recipes import LINE_SIZE, default_recipe


def workload(rng: torch.Generator, steps: int) -> None:
    draws, count, labels = np.random.default_rng(0), 10_000, 1000
    ends = draws.integers(0, count, (2, 30 * count))
    embedding = line((*ends, draws.random(30 * count)), count, LINE_SIZE, steps, rng)
    inputs = np.c_[draws.random((count, 100)) < 0.2, embedding]
    size = inputs.shape[1]
    layout = Layout(np.eye(size, 100, dtype="f4"), np.ones(100, "f4"), np.full(size, -1))
    ground = Ground(inputs, 100, np.arange(count), layout, pretrain(inputs, layout, steps, rng))
    masks = [np.arange(labels) % 5 != fold for fold in range(6)]
    recipe = replace(default_recipe(labels, "standard"), steps=steps)
    fit_networks(recipe, ground, np.arange(labels), draws.integers(0, 2, labels), masks, rng)
