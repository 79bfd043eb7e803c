"""The Gaussian copula: the simple generator that a GAN has to beat."""

import numpy as np
from scipy.special import ndtr, ndtri

from omoptwin.arrays import Array
from omoptwin.metrics.fidelity import matrix_power


def _expected_scores(column: Array) -> Array:
    """Each value's mean normal score, over the share of the distribution that its ties take."""
    _, level, counts = np.unique(column, return_inverse=True, return_counts=True)
    edges = ndtri(np.r_[0, counts.cumsum()] / len(column))
    densities = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(-np.diff(densities) * len(column) / counts)[level]


def gaussian_copula(real: Array, n: int, rng: np.random.Generator) -> Array:
    """`n` rows with the columns' own values and their latent normal correlations.

    Category codes work as they are, and NaN counts as a column's highest value.
    """
    scores = np.column_stack([_expected_scores(column) for column in real.T])
    # Ties weaken a covariance by each column's variance: exactly so beside a continuous column
    # (the polyserial correlation), and to first order beside another discrete one.
    variances = scores.var(0).clip(1e-12)
    latent = (scores.T @ scores / len(real) / np.outer(variances, variances)).clip(-1, 1)
    np.fill_diagonal(latent, 1)
    root = matrix_power(latent, 0.5)
    draws = rng.normal(size=(n, len(root))) @ (root / np.linalg.norm(root, axis=0))
    places = (ndtr(draws) * len(real)).astype(int).clip(max=len(real) - 1)
    return np.take_along_axis(np.sort(real, axis=0), places, 0)
