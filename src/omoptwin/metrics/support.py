"""Alpha-precision and beta-recall (Alaa et al. 2022): typical rows, and all kinds of row."""

from typing import NamedTuple

import numpy as np
from sklearn.neighbors import NearestNeighbors

from omoptwin.arrays import Array

LEVELS = np.linspace(0, 1, 30)


class Support(NamedTuple):
    alpha_95: float
    """The synthetic share within the ball that holds 95% of real rows. Ideally 0.95, not 1."""
    alpha_precision: float
    """1 when that holds at every level, and 0 for a generator that collapses to the centre."""
    beta_recall: float
    """About 0.5 for an independent sample of the same size, and 0 for a collapse."""


def support(real: Array, synthetic: Array) -> Support:
    """Balls are centred on the means. Compare beta-recall only between equally large samples."""
    real_radii, radii = (np.linalg.norm(rows - real.mean(0), axis=1) for rows in (real, synthetic))
    precision = (radii[:, None] <= np.quantile(real_radii, LEVELS)).mean(0)

    own = NearestNeighbors(n_neighbors=1).fit(real).kneighbors()[0]
    distance, nearest = NearestNeighbors(n_neighbors=1).fit(synthetic).kneighbors(real)
    spread = np.linalg.norm(synthetic - synthetic.mean(0), axis=1)
    recall = ((distance <= own) & (spread[nearest] <= np.quantile(spread, LEVELS))).mean(0)
    return Support(
        float(np.mean(radii <= np.quantile(real_radii, 0.95))),
        *(float(1 - 2 * np.abs(curve - LEVELS).mean()) for curve in (precision, recall)),
    )
