"""Stacking and calibration in one: a weighted sum of the learners' scores, fitted by likelihood.

The weights are not negative and need not sum to one, which makes timid scores bolder and bold
ones more timid. With few patients they stay near an equal share.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from omoptwin.learners import stored
from omoptwin.learners.crossfit import Fit, training_rows
from omoptwin.learners.stored import Tensors
from omoptwin.metrics.fidelity import Array

PRIOR_SD = 0.25


def blend(stack: Tensors, scores: Array) -> Array:
    """`scores` is (patients, learners, outputs)."""
    return np.asarray(stack["weights"] @ scores + stack["intercept"])


def fit_stack(scores: Array, y: Array) -> Tensors:
    count, outputs = scores.shape[1:]
    centre = scores.mean(0)
    scores = scores - centre

    def loss(values: Array) -> tuple[float, Array]:
        blended = values[:count] @ scores + values[count:]
        total = stored.losses(blended, y).sum()
        if outputs == 1:
            # A normal likelihood, with its variance profiled out.
            total += 1e-9
            value, residual = len(y) / 2 * np.log(total), len(y) / total * (blended - y[:, None])
        else:
            value, residual = total, softmax(blended, 1) - np.eye(outputs)[y]
        excess = (values[:count] - 1 / count) / PRIOR_SD
        slopes = np.einsum("plo,po->l", scores, residual) + excess / PRIOR_SD
        return value + excess @ excess / 2, np.r_[slopes, residual.sum(0)]

    start = np.r_[np.full(count, 1 / count), centre.mean(0)]
    bounds = [(0, None)] * count + [(None, None)] * outputs
    best = minimize(loss, start, jac=True, bounds=bounds).x
    return {"weights": best[:count], "intercept": best[count:] - best[:count] @ centre}


def cross_stack(members: Sequence[Fit], y: Array, folds: Array) -> Fit:
    scores = np.stack([member.held_out for member in members], 1)
    stacks = [fit_stack(scores[rows], y[rows]) for rows in training_rows(folds)]
    unscored = Fit(scores[:, 0], stacks)
    return Fit(unscored.rescore(blend, scores, folds), stacks)
