"""The paper's map of series by their mean and SD, and how much of it synthetic series cover."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def round_edges(low: float, high: float, bins: int) -> Array:
    """About `bins` bins at round numbers, so that no edge is a patient's value."""
    rough = (high - low) / bins or 1.0
    steps = 10.0 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
    step = steps[np.abs(np.log(steps / rough)).argmin()]
    return np.asarray(np.arange(np.floor(low / step), np.floor(high / step) + 2) * step).round(12)


def bin_of(values: Array, edges: Array) -> Array:
    """Values beyond the edges fall into the outer bins."""
    return np.searchsorted(edges[1:-1], values, side="right")


def centres(edges: Array) -> Array:
    return np.asarray((edges[:-1] + edges[1:]) / 2).round(12)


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
        return cls(round_edges(means.min(), means.max(), tiles), round_edges(0, sds.max(), tiles))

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
