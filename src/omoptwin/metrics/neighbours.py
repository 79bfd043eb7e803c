"""Distances to the nearest rows."""

import numpy as np
from sklearn.neighbors import NearestNeighbors

from omoptwin.arrays import Array


def nearest(queries: Array, rows: Array, count: int = 1) -> Array:
    """(queries, count): the numbers of the nearest `rows`, the nearest first."""
    index = NearestNeighbors(n_neighbors=min(count, len(rows)), algorithm="brute").fit(rows)
    return np.asarray(index.kneighbors(queries, return_distance=False))


def distances(queries: Array, rows: Array, count: int = 1) -> Array:
    """To those rows, measured again directly: the search's own is not exactly 0 for a copy."""
    gaps = [queries - rows[found] for found in nearest(queries, rows, count).T]
    return np.sort(np.linalg.norm(gaps, axis=2).T.round(5), 1)


def in_deviations(real: Array, *others: Array) -> list[Array]:
    """Each set of rows, in standard deviations from the mean of the first."""
    centre, spread = real.mean(0), real.std(0)
    return [(rows - centre) / np.where(spread > 0, spread, 1) for rows in (real, *others)]
