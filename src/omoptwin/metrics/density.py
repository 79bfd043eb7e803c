"""Distributions as counts in shared bins, so that no patient is a point."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import jensenshannon

from omoptwin.arrays import Array, subsample
from omoptwin.metrics.bins import bin_of


def jensen_shannon(real: Array, synthetic: Array, edges: Array) -> float:
    """The distance in bits, from 0 to 1, between two samples' histograms. NaN is left out."""
    a, b = (
        np.bincount(bin_of(values[~np.isnan(values)], edges), minlength=len(edges) - 1)
        for values in (real, synthetic)
    )
    return float(jensenshannon(a, b, base=2)) if a.any() and b.any() else np.nan


class Map(NamedTuple):
    """An entry per cell of a square grid."""

    x: Array
    y: Array
    counts: Array


def tsne_density(
    samples: Mapping[str, Array], seed: int, *, most: int = 500, bins: int = 7, steps: int = 400
) -> dict[str, Map]:
    """Embeds equally many rows of each sample together, and counts them on one grid.

    Only the overlap of the maps means anything: t-SNE keeps neighbours, not distances.
    """
    from sklearn.manifold import TSNE

    rng, size = np.random.default_rng(seed), min(most, *map(len, samples.values()))
    rows = np.vstack([subsample(rows, size, rng) for rows in samples.values()])
    # Identical rows have no principal axes to start from.
    rows = rows + rng.normal(0, 1e-6, rows.shape)
    perplexity, start = min(30, (len(rows) - 1) / 3), "pca" if rows.shape[1] > 1 else "random"
    tsne = TSNE(perplexity=perplexity, max_iter=steps, init=start, random_state=seed, angle=0.7)
    points = tsne.fit_transform(rows)
    cells = ((points - points.min(0)) / np.ptp(points, axis=0) * bins).astype(int).clip(0, bins - 1)
    x, y = np.divmod(np.arange(bins**2), bins)
    parts = np.split(cells @ [bins, 1], len(samples))
    return {
        name: Map(x + 1, y + 1, np.bincount(part, minlength=bins**2))
        for name, part in zip(samples, parts, strict=True)
    }
