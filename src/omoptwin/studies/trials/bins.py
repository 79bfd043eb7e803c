"""How the default model sees values: each falls in a bin, and a bin has a few features."""

from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from omoptwin.arrays import Array
from omoptwin.nn.columns import Categorical, Column, Continuous

POINT_MASS = 0.04
COMMON = 15
"""A level or missing value with fewer patients than this has its associations shrunk."""
PER_ANCHOR = 60
"""A distribution is smooth between anchors, of which there is one per this many values."""
WARPS = np.geomspace(1 / 16, 16, 17)


def place(column: Continuous, values: Array, side: float) -> Array:
    """Where a value's share of the distribution starts (side -1) or ends (side 1), in [0, 1]."""
    edge = values + side * 0.5 * 10.0**-column.decimals
    return np.interp(edge, column.quantiles, np.linspace(0, 1, len(column.quantiles)))


def _reach(n: int) -> float:
    """The normal score beyond which about five values lie."""
    return float(ndtri(np.clip(1 - 5 / n, 0.6, 0.995)))


def smoothed(column: Continuous, values: Array) -> Continuous:
    """Without the sample's chance lumps, which would give back patients' own values.

    Real heaps, such as zeros or a preference for round numbers, stay.
    """
    n, (distinct, counts) = len(values), np.unique(values, return_counts=True)
    coarse = np.median(np.diff(distinct, append=np.inf)) > 1.5 * 10.0**-column.decimals
    if len(distinct) < 3 or (coarse and len(distinct) <= n / 8):
        return column
    beside = np.convolve(np.pad(counts, 1, "reflect"), [0.5, 0, 0.5], "valid")
    heaps = (counts >= 80) | ((counts >= min(15, max(n / 10, 3))) & (counts > 2.5 * beside))
    ends = counts.cumsum() / n
    even = ndtr(np.linspace(-_reach(n), _reach(n), int(np.clip(n // PER_ANCHOR, 4, 200))))
    places = np.unique(
        np.r_[0, 1, even, (ends - (counts - 0.25) / n)[heaps], ends[heaps] - 0.25 / n]
    )

    def scores(shares: Array) -> Array:
        return np.asarray(ndtri((shares * n + 0.5) / (n + 1)))

    curve = PchipInterpolator(scores(places), np.quantile(values, places, method="inverted_cdf"))
    quantiles = curve(scores(np.linspace(0, 1, len(column.quantiles))))
    quantiles[[0, -1]] = distinct[[0, -1]]
    return column.model_copy(update={"quantiles": np.maximum.accumulate(quantiles).tolist()})


class Bins(BaseModel):
    """A category's levels, or stretches of a number's distribution. Missing is a last bin."""

    column: Annotated[Column, Field(discriminator="type")]
    counts: list[int]
    edges: list[float] = []
    """For a number: the bins' limits as shares of its distribution, from 0 to 1."""
    means: list[float] = []
    warps: list[float] = []
    """Draws within a bin are uniform to this power, so that a long tail keeps its mean."""

    @classmethod
    def fit(cls, column: Column, values: pl.Series) -> Self:
        if isinstance(column, Categorical):
            counts = np.bincount(column.encode(values), minlength=column.size)
            return cls(column=column, counts=counts.tolist())
        known = values.cast(pl.Float64).drop_nans().drop_nulls()
        numbers = known.to_numpy()
        column = smoothed(column, numbers)
        places = ndtr(column.encode(known))
        # Even steps of the normal score, which are finer in the tails, and a bin per point mass.
        steps = np.linspace(-1, 1, int(np.clip(len(known) // 20, 5, 23))) * _reach(len(known))
        distinct, repeats = np.unique(numbers, return_counts=True)
        masses = distinct[repeats >= max(POINT_MASS * len(known), 5)]
        cuts = [place(column, np.r_[column.decode(steps).to_numpy(), masses], 1)]
        inner = np.unique(np.concatenate([*cuts, place(column, masses, -1)]))
        filled, codes = np.unique(np.searchsorted(inner, places), return_inverse=True)
        edges, counts = np.r_[0, inner[filled[:-1]], 1], np.bincount(codes)
        means = np.bincount(codes, numbers) / counts
        within = np.linspace(0.01, 0.99, 50) ** WARPS[:, None, None]
        drawn = edges[:-1, None] + np.diff(edges)[:, None] * within
        tried = np.interp(drawn, np.linspace(0, 1, len(column.quantiles)), column.quantiles)
        warps = np.ones(len(means))
        warps[[0, -1]] = WARPS[np.abs(tried.mean(2) - means).argmin(0)][[0, -1]]
        absent = [len(values) - len(known)] * column.missing
        return cls(
            column=column,
            counts=[*counts.tolist(), *absent],
            edges=edges.tolist(),
            means=means.tolist(),
            warps=warps.tolist(),
        )

    @property
    def shares(self) -> Array:
        shares = np.array(self.counts) / sum(self.counts)
        if self.edges:
            shares[: self.known] = np.diff(self.edges) * shares[: self.known].sum()
        return np.asarray(shares)

    def encode(self, values: pl.Series) -> Array:
        """A missing or unknown value gets the code after those of the known ones."""
        if isinstance(self.column, Categorical):
            return self.column.encode(values)
        scores = self.column.encode(values)
        codes = np.searchsorted(self.edges[1:-1], ndtr(scores))
        return np.where(np.isnan(scores), len(self.means), codes)

    @property
    def known(self) -> int:
        return len(self.counts) - self.column.missing

    def decode(self, codes: Array, rng: np.random.Generator) -> pl.Series:
        if isinstance(self.column, Categorical):
            return self.column.decode(codes)
        edges = np.r_[self.edges, np.nan]
        within = rng.random(len(codes)) ** np.r_[self.warps, 1][codes]
        return self.column.decode(ndtri(edges[codes] + np.diff(edges)[codes] * within))

    def features(self) -> tuple[Array, Array]:
        """(bins, features), each of mean 0 and variance 1, and which of them are the main ones.

        Associations between main features are fitted freely, and the others are shrunk.
        """
        shares, counts, each = self.shares, np.array(self.counts), np.eye(len(self.counts))
        if isinstance(self.column, Categorical):
            others = np.arange(len(shares)) != shares.argmax()
            spread = np.sqrt(shares * (1 - shares))[others]
            common = (counts >= COMMON) & (len(counts) <= 12) | (len(counts) <= 3)
            return (each - shares)[:, others] / spread, common[others]
        edges = np.array(self.edges)
        rank = np.r_[(edges[1:] + edges[:-1]) / 2, [0.5] * self.column.missing]
        score, knots = ndtri(rank), np.array(self.column.quantiles)
        low, high = (np.quantile(knots, edges[:-1] + np.diff(edges) * at) for at in (0.2, 0.8))
        # Of whole numbers, any may fill a bin. Only one at an end, such as 0, is then a heap.
        masses = np.flatnonzero((low == high) & (self.column.decimals > 0))
        ends = [b for b in (0, self.known - 1) if shares[b] >= POINT_MASS and low[b] == high[b]]
        candidates = [
            *[(each[-1], counts[-1] >= COMMON)] * self.column.missing,
            (rank, True),
            *((each[b], False) for b in sorted({*masses[:3], *ends})),
            *((shape, False) for shape in (score, score**2, np.abs(score))),
        ]
        found, main = [np.ones(len(shares))], []
        for shape, is_main in candidates:
            rest = shape - sum((shares * shape) @ earlier * earlier for earlier in found)
            if (variance := shares @ rest**2) > 1e-7:
                found.append(rest / np.sqrt(variance))
                main.append(is_main)
        return np.array(found).T[:, 1:], np.array(main, bool)


class Clock(BaseModel):
    """Time as the share of the events (or censorings) that have happened by then.

    Equal bins of it hold equally many, so a hazard that is constant in each fits any shape.
    """

    column: Continuous
    bins: int
    last: bool
    """Whether this clock ends the longest follow-up, so that nobody outlasts it."""

    @classmethod
    def fit(cls, times: pl.Series, *, last: bool) -> Self:
        bins = int(np.clip(len(times) // 25, 1, 32))
        column = smoothed(Continuous.fit(times), times.cast(pl.Float64).to_numpy())
        return cls(column=column, bins=bins, last=last)

    def encode(self, time: Array, seen: Array, side: float, rng: np.random.Generator) -> Array:
        """In bins. Ties are spread out; the unseen stay at risk through a tie if `side` is 1."""
        spread = place(self.column, time, -1), place(self.column, time, 1)
        own = spread[0] + (spread[1] - spread[0]) * rng.random(len(time))
        return np.where(seen, own.clip(1e-3, 1 - 1e-3), spread[side > 0]) * self.bins

    def reading(self, grid: Array) -> Array:
        """In bins, once the events at each time of the grid have happened."""
        unit = 10.0**-self.column.decimals
        return place(self.column, np.floor(grid / unit + 1e-9) * unit, 1) * self.bins

    def decode(self, readings: Array, rng: np.random.Generator) -> Array:
        """Times, infinite for those who outlast the clock."""
        beyond = readings >= self.bins
        within = np.where(beyond, self.bins - rng.random(len(readings)), readings)
        times = self.column.decode(ndtri(within / self.bins)).to_numpy()
        return np.where(beyond & (not self.last), np.inf, times)
