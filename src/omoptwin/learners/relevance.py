"""Logistic regression that learns how far to trust each feature (MacKay 1992).

One penalty for all cannot suit both a feature whose categories matter and one with a hundred idle
codes. Here each feature's coefficients have a prior variance of their own, fitted by the evidence.
"""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from omoptwin.arrays import Array, Tensors
from omoptwin.learners import stored

MOST_COLUMNS = 1500
"""Each round inverts a matrix of this size."""
ROUNDS = 6
VARIANCE, STRENGTH = 0.005, 2.0
"""Where each variance starts, and for how many coefficients that counts."""


def _one_class(x: Array, event: Array, features: Array) -> Array:
    """The coefficients, and then the intercept."""
    variances, centred = np.full(features.max() + 1, VARIANCE), x - x.mean(0)
    information = (centred.T @ centred).astype(np.float64) * event.var()
    for _ in range(ROUNDS):
        spread = np.sqrt(variances[features])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            fitted = LogisticRegression(max_iter=40).fit(centred * spread.astype(x.dtype), event)
        coefficients = fitted.coef_[0] * spread
        # How far the data, and not the prior, determine each coefficient: from 0 to 1.
        precision = information * np.outer(spread, spread) + np.eye(len(spread))
        determined = np.bincount(features, 1 - np.linalg.inv(precision).diagonal())
        squares = np.bincount(features, coefficients**2)
        variances = (squares + STRENGTH * VARIANCE) / (determined + STRENGTH)
    return np.append(coefficients, fitted.intercept_[0] - x.mean(0) @ coefficients)


def relevance(x: Array, y: Array, features: Array) -> list[Tensors]:
    """`features` numbers the feature of each column. Each class is fitted against the rest."""
    count = stored.outputs(y)
    lines = np.zeros((x.shape[1] + 1, count))
    for code in range(count == 2, count):
        lines[:, code] = _one_class(x, y == code, features)
    return [stored.linear(lines[:-1], lines[-1])]
