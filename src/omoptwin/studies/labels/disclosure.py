"""The measures of Choi et al. (2017), on rows of booleans."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from omoptwin.arrays import Array

Counts = tuple[int, int, int]
"""True positives, false positives and false negatives."""


def tally(truth: Array, claimed: Array) -> Counts:
    return (
        int((truth & claimed).sum()),
        int((~truth & claimed).sum()),
        int((truth & ~claimed).sum()),
    )


def hamming(a: Array, b: Array) -> Array:
    a, b = a.astype(np.float32), b.astype(np.float32)
    return np.asarray(a.sum(1)[:, None] + b.sum(1) - 2 * a @ b.T)


def dimension_prediction(source: Array, test: Array, target: int, others: Array) -> Counts:
    """One dimension of `test`, by a logistic regression on the `others` that `source` taught."""
    taught, truth = source[:, target], test[:, target]
    if taught.all() or not taught.any() or not others.any():
        return tally(truth, np.full(len(test), taught.mean() > 0.5))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = LogisticRegression(max_iter=30).fit(source[:, others].astype(np.float32), taught)
    return tally(truth, fitted.predict(test[:, others]))


def presence(members: Array, others: Array, synthetic: Array, limits: Array) -> list[Counts]:
    """An attacker claims that a record was trained on when a synthetic row is within a limit."""
    closest = hamming(np.vstack([members, others]), synthetic).min(1)
    truth = np.arange(len(closest)) < len(members)
    return [tally(truth, closest <= limit) for limit in limits]


def attribute(records: Array, synthetic: Array, known: Array, neighbours: int) -> Counts:
    """An attacker infers the rest from the `known` dimensions, by the nearest rows' majority."""
    distances = hamming(records[:, known], synthetic[:, known])
    nearest = distances.argpartition(neighbours - 1, 1)[:, :neighbours]
    return tally(records[:, ~known], synthetic[:, ~known][nearest].mean(1) > 0.5)
