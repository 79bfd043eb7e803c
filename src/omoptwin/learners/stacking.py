"""Stacking and calibration in one: a weighted sum of the learners' scores, fitted by likelihood.

The weights are not negative and need not sum to one, which makes timid scores bolder and bold
ones more timid. With few patients they stay near an equal share.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from omoptwin.arrays import Array, Tensors
from omoptwin.learners import stored
from omoptwin.learners.crossfit import Fit, training_rows

WEIGHT_SD, SHIFT_SD = 0.25, 0.1
"""The priors' standard deviations."""


def _terms(scores: list[Array], shifted: Array) -> Array:
    """(patients, terms, outputs). A shifted column adds to the last output."""
    last = np.eye(scores[0].shape[1])[-1]
    return np.concatenate([np.stack(scores, 1), shifted[:, :, None] * last], 1)


def _blend(stack: Tensors, terms: Array) -> Array:
    return np.asarray(np.r_[stack["weights"], stack["shifts"]] @ terms + stack["intercept"])


def fit_stack(terms: Array, y: Array, learners: int) -> Tensors:
    count, outputs = terms.shape[1:]
    centre, is_learner = terms.mean(0), np.arange(count) < learners
    terms, prior, spread = (
        terms - centre,
        is_learner / learners,
        np.where(is_learner, WEIGHT_SD, SHIFT_SD),
    )

    def loss(values: Array) -> tuple[float, Array]:
        blended = values[:count] @ terms + values[count:]
        total = stored.losses(blended, y).sum()
        if outputs == 1:
            # A normal likelihood, with its variance profiled out.
            total += 1e-9
            value, residual = len(y) / 2 * np.log(total), len(y) / total * (blended - y[:, None])
        else:
            value, residual = total, softmax(blended, 1) - np.eye(outputs)[y]
        excess = (values[:count] - prior) / spread
        slopes = np.einsum("pto,po->t", terms, residual) + excess / spread
        return value + excess @ excess / 2, np.r_[slopes, residual.sum(0)]

    bounds = [(0, None)] * learners + [(None, None)] * (count - learners + outputs)
    best = minimize(loss, np.r_[prior, prior @ centre], jac=True, bounds=bounds).x
    return {
        "weights": best[:learners],
        "shifts": best[learners:count],
        "intercept": best[count:] - best[:count] @ centre,
    }


def combine(
    members: Mapping[str, Fit], y: Array, folds: Array, shifted: Array | None = None
) -> Fit:
    """The members' stack, each of whose models holds its members.

    `shifted` are the last columns of the features, if they get a term of their own. It gives back
    what the learners' penalties took from their coefficients.
    """
    names = sorted(members)
    shifted = np.empty((len(y), 0)) if shifted is None else shifted
    terms = _terms([members[name].held_out for name in names], shifted)
    stacks = [fit_stack(terms[rows], y[rows], len(names)) for rows in training_rows(folds)]
    models = [
        stored.pack({"stack": stack, **{name: members[name].models[index] for name in names}})
        for index, stack in enumerate(stacks)
    ]
    return Fit(Fit(terms[:, 0], stacks).rescore(_blend, terms, folds), models)


def calibrated(held_out: Array, y: Array, folds: Array) -> Array:
    """The held-out scores of a comparator whose own are no probabilities."""
    return combine({"only": Fit(held_out, [{}] * (folds.max() + 2))}, y, folds).held_out


def member_names(model: Tensors) -> list[str]:
    return sorted({key.partition("/")[0] for key in model} - {"stack"})


def score_stack(
    model: Tensors, x: Array, network: Callable[[Tensors], Array] | None = None
) -> Array:
    """`network` scores the member of that name. A lone member needs no stack."""
    scores = [
        network(part) if network and name == "network" else stored.score(part, x)
        for name in member_names(model)
        for part in [stored.unpack(model, name)]
    ]
    if not (stack := stored.unpack(model, "stack")):
        return scores[0]
    return _blend(stack, _terms(scores, x[:, x.shape[1] - len(stack["shifts"]) :]))
