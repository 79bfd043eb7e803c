"""Distributions as counts in shared bins, so that no patient is a point."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import jensenshannon

from omoptwin.metrics.fidelity import Array, subsample


def round_edges(values: Array, bins: int) -> Array:
    """About `bins` bins of a round width over the central 98%. No edge tells a patient's value."""
    low, high = np.nanquantile(values, [0.01, 0.99])
    rough = (high - low) / bins or 1.0
    widths = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
    width = widths[np.abs(np.log(widths / rough)).argmin()]
    if np.all(values[~np.isnan(values)] % 1 == 0):
        width = max(width, 1)
    return np.asarray(np.arange(np.floor(low / width), np.floor(high / width) + 2) * width).round(
        12
    )


def bin_of(values: Array, edges: Array) -> Array:
    """Bins include their lower edge, and the outer two hold the tails. No value may be NaN."""
    return np.searchsorted(edges[1:-1], values, "right")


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
