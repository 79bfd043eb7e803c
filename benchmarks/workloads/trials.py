"""The trial's generator and its outcome's refits, on made-up tensors of a usual size."""

import torch

from omoptwin.nn.training import normal, uniform
from omoptwin.studies.trials.cascade import Cascade
from omoptwin.studies.trials.families import Censoring, Hazard, Levels, Observed
from omoptwin.studies.trials.fitting import Recipe, fit
from omoptwin.studies.trials.outcome import OutcomeModel

ROWS, COVARIATES, BINS, TERMS = 2000, 10, 16, 80


def workload(rng: torch.Generator, steps: int) -> None:
    def whole(below: int, *shape: int) -> torch.Tensor:
        return torch.randint(below, shape, generator=rng, device=rng.device)

    ones = torch.ones(BINS, device=rng.device)
    rates = ones / BINS / 2, torch.linspace(1, 0.1, BINS, device=rng.device), ones
    families = [Levels(normal(rng, BINS, 4), ones / BINS) for _ in range(COVARIATES)]
    families += [Hazard(*rates), Censoring(*rates)]
    observed = [
        Observed(whole(BINS, 1, ROWS), uniform(rng, 1, ROWS), whole(2, 1, ROWS).float())
        for _ in families
    ]
    recipe, arm = Recipe(steps=steps, iterations=min(steps, 50)), whole(2, 1, ROWS)
    weights = (
        whole(recipe.folds, ROWS) != torch.arange(-1, recipe.folds, device=rng.device)[:, None]
    ).float()
    parents = [tuple(range(max(node - 2, 0), node)) for node in range(COVARIATES)]
    cascade = Cascade(len(weights), parents, families, 2, recipe.hidden, rng)
    main = [torch.arange(family.rank, device=rng.device) == 0 for family in families]
    fit(cascade, observed, main, arm, weights, recipe, rng)

    terms, offset = normal(rng, ROWS, TERMS), ones.new_zeros(1, ROWS, 1)
    linear, mass = torch.arange(TERMS, device=rng.device) < COVARIATES, ones.new_ones(TERMS)
    outcome = OutcomeModel(families[-2], observed[-2], arm, terms, linear, mass, offset, rng)
    outcome.refit(2 * uniform(rng, min(steps, recipe.refits), ROWS), offset, rng)
