"""Trains the default generator: direct paths, then cells, then how far to trust each cell."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import Batches
from omoptwin.nn.training import progress, require_finite, uniform
from omoptwin.nn.wasserstein import Critic
from omoptwin.studies.trials.cascade import Cascade
from omoptwin.studies.trials.families import Observed, draw
from omoptwin.studies.trials.regression import Regression

MAIN_SCALE = 2.0
MINOR_SCALE = 1.5
"""In standard errors: the penalty's scale for associations other than the main ones."""
GATES = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Recipe:
    steps: int = 100
    batch: int = 128
    hidden: int = 12
    rate: float = 0.02
    decay: float = 0.05
    adversarial: float = 0.1
    """The critic's weight beside the log likelihood."""
    critic_every: int = 4
    iterations: int = 50
    """Of L-BFGS, for each direct path."""
    folds: int = 3
    refits: int = 200


def fit(
    cascade: Cascade,
    observed: Sequence[Observed],
    main: Sequence[Tensor],
    arm: Tensor,
    weights: Tensor,
    recipe: Recipe,
    rng: torch.Generator,
) -> None:
    """`weights` (models, rows) is 1 for a model's training rows. The first model has them all."""
    values = [family.shown(y) for family, y in zip(cascade.families, observed, strict=True)]
    regressions = [_regression(cascade, i, values, y, main, arm) for i, y in enumerate(observed)]
    fitted = [regression.fit(weights, iterations=recipe.iterations) for regression in regressions]
    for path, regression, parameters in zip(cascade.paths, regressions, fitted, strict=True):
        path.coefficients, path.baseline = regression.unpack(parameters)

    train_cells(cascade, observed, arm, weights, recipe, rng)

    with torch.no_grad():
        outputs = cascade.added(values, rng)
    for path, regression, parameters, output in zip(
        cascade.paths, regressions, fitted, outputs, strict=True
    ):
        held_out = [
            ((1 - weights) * regression.log_likelihood(parameters, gate * output)).sum()
            for gate in GATES
        ]
        gate = GATES[int(torch.stack(held_out).nan_to_num(-torch.inf).argmax())]
        path.gate.fill_(gate)
        if gate:
            # Restores the correlations that the cell, trained on batches, has let drift.
            parameters = regression.fit(weights, gate * output, parameters, recipe.iterations)
            path.coefficients, path.baseline = regression.unpack(parameters)


def _regression(
    cascade: Cascade,
    node: int,
    values: Sequence[Tensor],
    y: Observed,
    main: Sequence[Tensor],
    arm: Tensor,
) -> Regression:
    family, x = cascade.families[node], cascade.inputs(node, values, arm)[0]
    inherited = [main[a] for a in cascade.generator.ancestors[node]]
    own = main[node].new_ones(x.shape[1] - sum(map(len, inherited)))
    free = torch.cat([own, *inherited])[:, None] & main[node]
    scales = torch.where(free, MAIN_SCALE, MINOR_SCALE * (len(x) * family.information) ** -0.5)
    scales[: len(own)] = torch.where(main[node], 20, scales[: len(own)])
    scales[0] = 20
    return Regression(family, x, y, scales, arm)


def train_cells(
    cascade: Cascade,
    observed: Sequence[Observed],
    arm: Tensor,
    weights: Tensor,
    recipe: Recipe,
    rng: torch.Generator,
) -> None:
    """By likelihood at every step, and against a Wasserstein critic at some."""
    batches = Batches([own.nonzero()[:, 0] for own in weights], rng)
    optimiser = Adam(cascade.parameters(), recipe.rate, (0.9, 0.99), decay=recipe.decay, clip=2)
    # The critic sees the covariates and the outcome. Censoring is in the outcome's "none".
    judged = cascade.families[: cascade.covariates + 1]
    width = sum(family.features.shape[1] for family in judged) + cascade.arms
    critic = Critic(len(weights), width, [48], rng, norm=False)
    critic_optimiser = Adam(critic.parameters(), 0.01, (0.5, 0.9))
    penalty = {"weight": weights.new_tensor([[10.0]]), "one_sided": weights.new_ones(1, 1).bool()}
    task = "Training the trial's generator"
    for step in progress(task, recipe.steps, rng, optimiser, critic_optimiser):
        rows = batches.draw(recipe.batch)
        batch, arms = [y.at(rows) for y in observed], arm[0][rows]
        losses = -cascade.log_likelihood(batch, arms, rng)
        if recipe.adversarial and step % recipe.critic_every == 0:
            real = torch.cat([f.shown(y) for f, y in zip(judged, batch, strict=False)], 2)
            fake = torch.cat(_generate(cascade, arms, rng)[: len(judged)], 2)
            given = torch.nn.functional.one_hot(arms, cascade.arms).float()
            for _ in range(2):
                critic_optimiser.step(critic.loss(real, fake.detach(), given, rng, **penalty))
            losses = losses - recipe.adversarial * recipe.critic_every * critic.score(fake, given)
        optimiser.step(losses, pace=min(1, 2 * (1 - step / recipe.steps), (step + 1) / 5))
    require_finite(optimiser.flat, task)


def _generate(cascade: Cascade, arm: Tensor, rng: torch.Generator) -> list[Tensor]:
    """Drawn values, whose gradient is that of their expectation (straight through)."""
    values = []

    def choose(node: int, index: Tensor) -> Tensor:
        family = cascade.families[node]
        chances = family.chances(index, cascade.paths[node].baseline, arm)
        expected = chances @ family.features
        drawn = family.features[draw(chances.detach(), uniform(rng, *arm.shape))]
        values.append(drawn + expected - expected.detach())
        return values[-1]

    cascade.walk(arm, choose, rng)
    return values
