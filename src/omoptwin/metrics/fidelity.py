"""How alike two samples of vectors are."""

from typing import NamedTuple

import numpy as np

from omoptwin.arrays import Array, subsample


class Frechet(NamedTuple):
    """The two parts of the squared Fréchet distance between Gaussians fitted to the samples."""

    mean: float
    covariance: float

    @property
    def total(self) -> float:
        return self.mean + self.covariance


def matrix_power(covariance: Array, power: float) -> Array:
    """Directions without variance stay without, as in a pseudo-inverse."""
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > 1e-15 * abs(variances[-1])
    return np.asarray(axes[:, kept] * variances[kept] ** power @ axes[:, kept].T)


def bures(a: Array, b: Array) -> float:
    """The part of the Fréchet distance that comes from two covariances."""
    root = matrix_power(a, 0.5)
    return max(float((a + b - 2 * matrix_power(root @ b @ root, 0.5)).trace()), 0.0)


def frechet(real: Array, synthetic: Array) -> Frechet:
    a, b = (np.atleast_2d(np.cov(x, rowvar=False, dtype=np.float64)) for x in (real, synthetic))
    shift = real.mean(0, dtype=np.float64) - synthetic.mean(0, dtype=np.float64)
    return Frechet(float(shift @ shift), bures(a, b))


def _squared_distances(a: Array, b: Array) -> Array:
    return np.asarray((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T).clip(0)


def mmd(real: Array, synthetic: Array, rng: np.random.Generator) -> float:
    """Unbiased squared maximum mean discrepancy (Gretton et al. 2012) of up to 2,000 rows each.

    The Gaussian kernel's width is the median distance between real rows, so that every
    generator is scored with the same kernel.
    """
    x, y = (subsample(rows, 2000, rng).astype(np.float64) for rows in (real, synthetic))
    within = _squared_distances(x, x)
    width = 2 * (np.median(within[np.triu_indices(len(x), 1)]) or 1.0)

    def off_diagonal(distances: Array) -> float:
        n = len(distances)
        return float(np.exp(-distances / width).sum() - n) / (n * (n - 1))

    between = float(np.exp(-_squared_distances(x, y) / width).mean())
    return off_diagonal(within) + off_diagonal(_squared_distances(y, y)) - 2 * between
