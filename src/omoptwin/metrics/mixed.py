"""Associations between columns of mixed types, each over the rows that have both values."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np
from scipy.special import entr

from omoptwin.arrays import Array
from omoptwin.metrics.associations import pearson


def correlation_ratio(codes: Array, values: Array) -> float:
    """The root of the share of the values' variance that lies between the categories."""
    if np.ptp(values) == 0:
        return 0.0
    centred = values - values.mean()
    between = (np.bincount(codes, centred) ** 2 / np.bincount(codes).clip(1)).sum()
    return float(np.sqrt(between / (centred @ centred)))


def theils_u(codes: Array, given: Array) -> float:
    """The share of the entropy of `codes` that knowing `given` removes; 1 if it has none."""
    own, other, joint = (
        entr(np.bincount(c) / len(c)).sum()
        for c in (codes, given, codes * (given.max() + 1) + given)
    )
    return float((own + other - joint) / own) if own else 1.0


def associations(rows: Array, categorical: Sequence[bool]) -> Array:
    """Pearson's r, the correlation ratio, or Theil's U of the row's column given the other."""
    matrix = pearson(rows)
    for i, j in permutations(range(len(categorical)), 2):
        both = ~np.isnan(rows[:, [i, j]]).any(1)
        if categorical[i] and both.any():
            codes, other = rows[both, i].astype(int), rows[both, j]
            if categorical[j]:
                matrix[i, j] = theils_u(codes, other.astype(int))
            else:
                matrix[i, j] = matrix[j, i] = correlation_ratio(codes, other)
    np.fill_diagonal(matrix, 1)
    return matrix


def association_error(real: Array, synthetic: Array) -> float:
    """The mean absolute difference of two matrices, in both directions: U is not symmetric."""
    pairs = ~np.eye(len(real), dtype=bool)
    return float(np.abs(real - synthetic)[pairs].mean()) if pairs.any() else np.nan
