"""Fits the default model, its folds and its bootstrap refits, and packs them for the store."""

from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.errors import InputError
from omoptwin.nn.columns import Column
from omoptwin.nn.stack import weights as stored
from omoptwin.nn.store import Model
from omoptwin.nn.training import require_finite, uniform
from omoptwin.studies.trials.cascade import Cascade
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.encoding import Encoding, tensor
from omoptwin.studies.trials.families import Family, Normal, Observed
from omoptwin.studies.trials.fitting import Recipe, fit
from omoptwin.studies.trials.outcome import Layer, OutcomeModel
from omoptwin.studies.trials.regression import Regression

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
    device = rng.device
    encoding = Encoding.fit(design, columns, frame, recipe.hidden)
    terms = encoding.terms
    if len(terms.mass) * len(design.arms) > MAX_CANDIDATES:
        raise InputError(
            f"The covariates and arms give {len(terms.mass) * len(design.arms):,} possible effect "
            f"modifiers; the limit is {MAX_CANDIDATES:,}. Use fewer covariates or categories."
        )
    observed, arm = encoding.observed(frame, device), tensor(design.read(frame).arm, device)[None]
    order = torch.randperm(frame.height, generator=rng, device=device)
    fold = order % recipe.folds
    weights = (fold != torch.arange(-1, recipe.folds, device=device)[:, None]).float()

    cascade = encoding.cascade(len(weights), rng)
    rows = (order < MOST_ROWS).nonzero().T
    some = [y.at(rows) for y in observed]
    fit(cascade, some, encoding.main(device), arm[0][rows], weights[:, rows[0]], recipe, rng)
    layer = _last_layer(encoding, cascade, frame, observed, weights, recipe.refits, rng)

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


def _last_layer(
    encoding: Encoding,
    cascade: Cascade,
    frame: pl.DataFrame,
    observed: list[Observed],
    weights: Tensor,
    refits: int,
    rng: torch.Generator,
) -> Layer:
    """For each row of `weights`, and then each refit. Sets the encoding's `cell_scale`."""
    design, terms, node = encoding.design, encoding.terms, cascade.covariates
    seen, family, y = design.read(frame), cascade.families[node], observed[node]
    values = [own.shown(y) for own, y in zip(cascade.families, observed, strict=True)]
    with torch.no_grad():
        parts = zip(*(value.split(MOST_ROWS, 1) for value in values), strict=True)
        added = torch.cat([cascade.added(part, rng)[node] for part in parts], 1)
    described = seen.arm[None], terms.matrix(encoding.columns, frame), terms.linear, terms.mass
    arm, matrix, linear, mass = (tensor(part, rng.device) for part in described)

    fitted: Family | Normal = family
    if design.kind == "continuous":
        # Effects on a number are taken to add up, which a tilt would bend.
        x = torch.cat([functional.one_hot(arm[0]), matrix[:, linear], added[0]], 1).double()
        slopes = torch.linalg.pinv(x.T @ x, hermitian=True) @ (y.part.double() @ x).T
        variance = (y.part.T - x @ slopes).var().float()
        encoding.cell_scale, fitted, added = float(variance), Normal(variance), added * variance
    outcome = OutcomeModel(fitted, y, arm, matrix, linear, mass, added[:1], rng)
    layers = [outcome.layer, outcome.refit(weights[1:], added[1:])]
    if refits:
        # The Bayesian bootstrap (Rubin 1981): smooth weights leave no arm or bin without events.
        drawn = -uniform(rng, refits, frame.height).clamp(min=1e-12).log()
        # A fit hides part of its own error, so the weights vary more as its freedom grows.
        freedom = (sum(terms.linear) + 3 * len(design.arms)) / design.information(seen).sum()
        drawn = drawn ** (1 / (1 - min(freedom, 0.5)))
        layers.append(outcome.refit(drawn / drawn.mean(1, keepdim=True), added[:1], rng))
    layer = Layer(*(torch.cat(parts) for parts in zip(*layers, strict=True)))
    require_finite(layer.coefficients, "Fitting the trial's outcome")
    if design.kind != "continuous":
        return layer

    # The baseline is then the outcome's spread about its mean, in each arm.
    x = functional.pad(outcome.index()[:, None] + added[0], (1, 0), value=1)
    spread = Regression(family, x, y, x.new_full((2, 1), 1e4), arm, len(design.arms))
    baseline = spread.unpack(spread.fit(weights[:1], iterations=300))[1]
    return layer._replace(baseline=baseline.expand(len(layer.baseline), -1, -1))
