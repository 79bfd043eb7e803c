"""Trains ADTEP for every fold and candidate in one stack, and scores patients with it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from omoptwin.arrays import Array, Tensors
from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import Batches, restore, weights
from omoptwin.nn.training import generator, progress, require_finite
from omoptwin.studies.treatments.network import Adtep, Architecture, Discriminator


@dataclass(frozen=True)
class Recipe:
    shape: Architecture
    steps: int
    batch: int
    rate: float
    candidates: Sequence[tuple[float, float, float]]
    """Alpha, beta and lambda: the weights of the auto-encoders' losses, of the adversarial loss
    and of the penalty."""
    adversarial: bool = True
    """Without its adversary, ADTEP is the paper's DTEP."""


def fit_networks(
    recipe: Recipe, inputs: Array, y: Array, rows: Sequence[Array], rng: torch.Generator
) -> list[list[Tensors]]:
    """For each mask of `rows`, a network per candidate. `inputs` are features, then treatments."""
    shape, count = recipe.shape, len(recipe.candidates)
    models = len(rows) * count
    data = torch.tensor(np.c_[inputs, y], dtype=torch.float32, device=rng.device)
    own = [torch.tensor(np.flatnonzero(m), device=rng.device) for m in rows for _ in range(count)]
    batches = Batches(own, rng)
    alpha, beta, strength = torch.tensor(list(recipe.candidates) * len(rows), device=rng.device).T
    network, discriminator = Adtep(models, shape, rng), Discriminator(models, shape, rng)
    ours, theirs = (Adam(part.parameters(), recipe.rate) for part in (network, discriminator))
    binary = y.dtype.kind == "i"
    for step in progress("Training ADTEP", recipe.steps, rng, ours, theirs):
        x, a, outcome = data[batches.draw(recipe.batch)].split(
            [shape.features, shape.treatments, 1], 2
        )
        u, v = network.encode(x, a)
        predicted = network.outcome(x, a, u, v)
        if binary:
            error = (functional.softplus(predicted) - outcome * predicted).mean((1, 2))
        else:
            # The normal likelihood, so that a penalty means the same at any level of noise.
            error = ((predicted - outcome).square().mean((1, 2)) + 1e-4).log() / 2
        loss = error + alpha * network.reconstruction(x, a, u, v) + network.penalty(strength)
        pace = min(1, 1.5 * (1 - step / recipe.steps)) if shape.extended else 1
        if recipe.adversarial:
            fake, context = network.prescribe(u, outcome, rng), torch.cat([u.detach(), outcome], 2)
            loss = loss + beta * discriminator.loss(fake, context, real=True)
        ours.step(loss, pace)
        if recipe.adversarial:
            caught = discriminator.loss(fake.detach(), context, real=False)
            theirs.step(caught + discriminator.loss(a, context, real=True), pace)
    require_finite(ours.flat, "Training ADTEP")
    each = [weights(network, [model]) for model in range(models)]
    return [each[start : start + count] for start in range(0, models, count)]


def score_network(model: Tensors, inputs: Array, *, binary: bool) -> Array:
    """Scores as the other learners give them."""
    features, width = model["patient.weight"].shape[1:]
    shape = Architecture(features, inputs.shape[1] - features, width, "direct.weight" in model)
    network = Adtep(1, shape, generator(0))
    restore(network, model)
    with torch.no_grad():
        x, a = torch.tensor(inputs[None], dtype=torch.float32).split(
            [features, shape.treatments], 2
        )
        value = network(x, a)[0].double().numpy()
    return np.asarray(value * [0, 1] if binary else value)
