"""Fits the default model, its folds and its bootstrap refits, and packs them for the store."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from omoptwin.errors import InputError
from omoptwin.nn.columns import Column
from omoptwin.nn.stack import weights as stored
from omoptwin.nn.store import Model
from omoptwin.nn.training import require_finite, uniform
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.encoding import Encoding, tensor
from omoptwin.studies.trials.fit import Recipe, fit
from omoptwin.studies.trials.outcome import Layer, Outcome

MOST_ROWS = 20_000
"""The graph's nodes learn from this many patients; the outcome's last layer learns from all."""
MAX_CANDIDATES = 5000


class Fitted(NamedTuple):
    model: Model
    folds: list[Model]
    """The k-th never saw the patients whose `fold` is k."""
    refits: Model
    """The outcome's last layer alone: that of `model`, and then the bootstrap's."""
    fold: pl.Series
    modifies: dict[str, float]
    """For each covariate, the chance that it modifies an effect."""


def fit_default(
    design: Design, columns: list[Column], frame: pl.DataFrame, recipe: Recipe, rng: torch.Generator
) -> Fitted:
    device, n = rng.device, frame.height
    encoding = Encoding.fit(design, columns, frame, recipe.hidden)
    terms = encoding.terms
    if len(terms.mass) * len(design.arms) > MAX_CANDIDATES:
        raise InputError(
            f"The covariates and arms give {len(terms.mass) * len(design.arms):,} possible effect "
            f"modifiers; the limit is {MAX_CANDIDATES:,}. Use fewer covariates or categories."
        )
    seen = design.read(frame)
    observed, arm = encoding.observed(frame, device), tensor(seen.arm, device)[None]
    order = torch.randperm(n, generator=rng, device=device)
    fold = order % recipe.folds
    weights = (fold != torch.arange(-1, recipe.folds, device=device)[:, None]).float()

    cascade = encoding.cascade(len(weights), rng)
    rows = (order < MOST_ROWS).nonzero().T
    some = [y.at(rows) for y in observed]
    fit(cascade, some, encoding.main(device), arm[0][rows], weights[:, rows[0]], recipe, rng)

    node = len(columns)
    values = [family.shown(y) for family, y in zip(cascade.families, observed, strict=True)]
    with torch.no_grad():
        parts = zip(*(value.split(MOST_ROWS, 1) for value in values), strict=True)
        added = torch.cat([cascade.added(part, rng)[node] for part in parts], 1)
    described = (terms.matrix(encoding.columns, frame), terms.linear, terms.mass)
    matrix, linear, mass = (tensor(part, device) for part in described)
    family = cascade.families[node]
    outcome = Outcome(family, observed[node], arm, matrix, linear, mass, added[:1], rng)
    layers = [outcome.layer, outcome.refit(weights[1:], added[1:])]
    if recipe.refits:
        # The Bayesian bootstrap (Rubin 1981): smooth weights leave no arm or bin without events.
        drawn = -uniform(rng, recipe.refits, n).clamp(min=1e-12).log()
        # A fit hides part of its own error, so the weights vary more as its freedom grows.
        freedom = (sum(terms.linear) + 3 * len(design.arms)) / design.information(seen).sum()
        drawn = drawn ** (1 / (1 - min(freedom, 0.5)))
        layers.append(outcome.refit(drawn / drawn.mean(1, keepdim=True), added[:1], rng))
    layer = Layer(*(torch.cat(parts) for parts in zip(*layers, strict=True)))
    require_finite(layer.coefficients, "Fitting the trial's outcome")

    def last(models: list[int]) -> dict[str, np.ndarray]:
        return {
            "outcome.coefficients": layer.coefficients[models].cpu().numpy(),
            "outcome.baseline": layer.baseline[models].cpu().numpy(),
        }

    description = encoding.model_dump(mode="json")
    model, *folds = (
        Model("trials", description, stored(cascade, [k]) | last([k])) for k in range(len(weights))
    )
    refits = Model("trials", {}, last([0, *range(len(weights), len(layer.baseline))]))
    chances = list(zip(terms.covariates, layer.modifies[0].tolist(), strict=True))
    modifies = {
        name: min(sum(chance for names, chance in chances if name in names), 1.0)
        for name in design.covariates
    }
    return Fitted(model, folds, refits, pl.Series("fold", fold.cpu().numpy()), modifies)
