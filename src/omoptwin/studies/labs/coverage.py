"""The paper's map of series by their mean and SD, and how much of it synthetic series cover."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from omoptwin.arrays import Array
from omoptwin.metrics.bins import bin_of, round_edges


class Coverage(NamedTuple):
    hit: float
    """The share of real series in tiles that hold a synthetic one."""
    missed: float
    wrong: float
    """The share of synthetic series in tiles that hold no real one."""


@dataclass(frozen=True)
class Grid:
    means: Array
    sds: Array

    @classmethod
    def fit(cls, series: Array, tiles: int = 20) -> Self:
        means, sds = series.mean(1), series.std(1, ddof=1)
        return cls(round_edges(means, tiles), round_edges(sds, tiles))

    @property
    def size(self) -> int:
        return (len(self.means) - 1) * (len(self.sds) - 1)

    def tiles(self, series: Array) -> Array:
        """Each series' tile, numbered along the means first."""
        row = bin_of(series.std(1, ddof=1), self.sds)
        return np.asarray(row * (len(self.means) - 1) + bin_of(series.mean(1), self.means))

    def coverage(self, real: Array, synthetic: Array) -> Coverage:
        """Compare it only between samples of equal size: a larger one covers more."""
        real, synthetic = self.tiles(real), self.tiles(synthetic)
        hit = float(np.isin(real, synthetic).mean())
        return Coverage(hit, 1 - hit, 1 - float(np.isin(synthetic, real).mean()))
