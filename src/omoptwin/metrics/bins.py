"""Bins at round numbers, for histograms and maps."""

import numpy as np

from omoptwin.arrays import Array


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


def centres(edges: Array) -> Array:
    return np.asarray((edges[:-1] + edges[1:]) / 2).round(12)
