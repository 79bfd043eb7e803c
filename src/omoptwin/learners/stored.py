"""Fitted learners as arrays, and their predictions. Scoring a patient needs numpy alone.

*Scores* have a row for each patient. A continuous outcome has one column, its standardised value.
Classes have one each: log-probabilities, up to a constant.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from omoptwin.arrays import Array, Tensors

CELLS = 1 << 18
"""How many pairs of a patient and a tree are walked at once."""


class Tree(NamedTuple):
    """A leaf has a negative `feature`. A row goes left when it is at most the threshold."""

    feature: Array
    threshold: Array
    left: Array
    right: Array
    value: Array


def outputs(y: Array) -> int:
    """The number of columns of scores."""
    return int(y.max()) + 1 if y.dtype.kind == "i" else 1


def linear(coefficients: Array, intercept: Array) -> Tensors:
    return {"coefficients": coefficients, "intercept": intercept}


def trees(members: Sequence[Tree], intercept: Array, *, log: bool) -> Tensors:
    """The sum of the trees' leaves and the intercept; with `log`, the logarithm of that."""
    sizes = [len(tree.feature) for tree in members]
    roots = np.cumsum([0, *sizes[:-1]])
    joined = Tree(*map(np.concatenate, zip(*members, strict=True)))
    children = np.c_[joined.left, joined.right] + np.repeat(roots, sizes)[:, None]
    return {
        "roots": roots,
        "feature": joined.feature.astype(np.int32),
        "threshold": joined.threshold.astype(np.float64),
        "children": children.astype(np.int32),
        "value": joined.value.astype(np.float32),
        "intercept": intercept,
        "log": np.array([log]),
    }


def _leaves(model: Tensors, x: Array) -> Array:
    count = len(model["roots"])
    node = np.tile(model["roots"], len(x))
    start, flat = np.repeat(np.arange(len(x)) * x.shape[1], count), x.ravel()
    walking = np.flatnonzero(model["feature"][node] >= 0)
    while len(walking):
        at = node[walking]
        right = flat[start[walking] + model["feature"][at]] > model["threshold"][at]
        node[walking] = at = model["children"].ravel()[2 * at + right]
        walking = walking[model["feature"][at] >= 0]
    return node.reshape(len(x), count)


def score(model: Tensors, x: Array) -> Array:
    if "coefficients" in model:
        return np.asarray(x @ model["coefficients"] + model["intercept"], np.float64)
    parts = np.array_split(x, 1 + len(x) * len(model["roots"]) // CELLS)
    sums = np.vstack([model["value"][_leaves(model, part)].sum(1) for part in parts])
    total = np.asarray(sums + model["intercept"], np.float64)
    return np.log(total) if model["log"].item() else total


def losses(scores: Array, y: Array) -> Array:
    """Each patient's squared error or log loss. `scores` may have leading axes."""
    if scores.shape[-1] == 1:
        return np.asarray((scores[..., 0] - y) ** 2)
    return np.asarray(logsumexp(scores, axis=-1) - scores[..., np.arange(len(y)), y])


def pack(parts: Mapping[str, Tensors]) -> Tensors:
    """Several learners' arrays, for one file."""
    return {f"{name}/{key}": array for name, part in parts.items() for key, array in part.items()}


def unpack(tensors: Tensors, name: str) -> Tensors:
    prefix = f"{name}/"
    return {k.removeprefix(prefix): array for k, array in tensors.items() if k.startswith(prefix)}
