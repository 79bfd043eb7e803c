"""The Gaussian copula: the simple generator that a GAN has to beat."""

import numpy as np
from scipy.special import ndtr, ndtri

from omoptwin.metrics.fidelity import Array


def gaussian_copula(real: Array, n: int, rng: np.random.Generator) -> Array:
    """`n` rows with the columns' own values and their normal-score correlations.

    Category codes work as they are, and NaN counts as a column's highest value.
    """
    # Ties are broken at random, or the row order would pass for correlation.
    order = np.lexsort((rng.random(real.shape), real), axis=0)
    scores = ndtri((order.argsort(0) + 0.5) / len(real))
    correlation = np.atleast_2d(np.corrcoef(scores, rowvar=False))
    draws = rng.multivariate_normal(np.zeros(real.shape[1]), correlation, n, method="eigh")
    places = (ndtr(draws) * len(real)).astype(int).clip(max=len(real) - 1)
    return np.take_along_axis(np.sort(real, axis=0), places, 0)
