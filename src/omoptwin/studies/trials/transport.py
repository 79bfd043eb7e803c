"""Two estimates that owe nothing to the generator: weighting, and regression standardisation."""

from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from omoptwin.arrays import Array
from omoptwin.metrics.survival import cox
from omoptwin.studies.trials.design import Outcomes
from omoptwin.studies.trials.estimand import Estimand

RIDGE = 1.0
"""On normal scores and indicators: just enough to keep a rare category finite."""


class Weighted(NamedTuple):
    x: Array
    weights: Array
    """(draws, people), the first row being ones."""


def _logistic() -> LogisticRegression:
    return LogisticRegression(C=1 / RIDGE, solver="newton-cholesky", warm_start=True, tol=1e-3)


def participation_odds(trial: Weighted, target: Weighted) -> tuple[Array, Array]:
    """The odds of being of the target: the trial's in every draw, and the target's in the first."""
    x, n = np.vstack([trial.x, target.x]), len(trial.x)
    labels, model, logits = np.arange(len(x)) >= n, _logistic(), []
    for weights in np.hstack([trial.weights, target.weights]):
        logits.append(model.fit(x, labels, weights).decision_function(x))
    return np.exp(np.array(logits)[:, :n]), np.exp(logits[0][n:])


def standardised(
    estimand: Estimand, outcomes: Outcomes, trial: Weighted, target: Weighted
) -> Array:
    """A linear, logistic or Cox model within each arm, averaged over the target (a summary)."""
    shares = target.weights / target.weights.sum(1, keepdims=True)
    arms = []
    for arm in range(len(estimand.counts)):
        rows = outcomes.arm == arm
        (_, value, event), x, weights = outcomes.among(rows), trial.x[rows], trial.weights[:, rows]
        if estimand.kind == "survival":
            fits = zip(*cox(x, value, event, weights, estimand.grid, RIDGE), strict=True)
            each = (np.exp(-np.outer(np.exp(target.x @ beta), base)) for beta, base in fits)
        elif value.min() == value.max():
            each = (np.full((len(target.x), 1), value[0]) for _ in weights)
        elif estimand.kind == "binary":
            model = _logistic()
            each = (model.fit(x, value, w).predict_proba(target.x)[:, 1:] for w in weights)
        else:
            each = (Ridge(RIDGE).fit(x, value, w).predict(target.x)[:, None] for w in weights)
        arms.append([share @ own for share, own in zip(shares, each, strict=True)])
    return np.array(arms).transpose(1, 0, 2)
