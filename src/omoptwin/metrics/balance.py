"""How alike two groups are, covariate by covariate: Table 1, love plots, effective sample size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.metrics.headcounts import people_apart
from omoptwin.nn.columns import Column, Continuous


class Characteristics(NamedTuple):
    """The lines of a Table 1: a number as it is, and an indicator per level and for missing."""

    labels: Array
    columns: Array
    """The column from which each line comes."""
    is_share: Array
    values: Array
    """(people, lines), NaN where a number is missing."""

    def people(self) -> Array:
        """The smallest count that each line's mean reveals, for masking."""
        known, ones = (~np.isnan(self.values)).sum(0), (self.values == 1).sum(0)
        lesser = np.where(ones % known.clip(1) == 0, known, np.minimum(ones, known - ones))
        people = np.asarray(np.where(self.is_share, lesser, known))
        for line in np.flatnonzero(~self.is_share):
            people[line] = people_apart(self.values[:, line])
        return people

    def summary(self) -> tuple[Array, Array]:
        """Each line's mean and sample standard deviation."""
        (mean, variance), known = moments(self.values), (~np.isnan(self.values)).sum(0)
        return mean, np.sqrt(variance * known / (known - 1).clip(1))

    def among(self, rows: Array) -> "Characteristics":
        return self._replace(values=self.values[rows])


def characteristics(columns: Sequence[Column], frame: pl.DataFrame) -> Characteristics:
    lines: list[tuple[str, str, bool, Array]] = []
    for column in columns:
        name = column.name
        if isinstance(column, Continuous):
            values = frame[name].cast(pl.Float64).to_numpy()
            lines.append((name, name, False, values))
            absent = np.isnan(values)
        else:
            codes, levels = column.encode(frame[name]), list(enumerate(column.levels))
            # Of two levels, one says it all.
            for code, level in levels[len(levels) == 2 and not column.missing :]:
                lines.append((f"{name}: {level}", name, True, codes == code))
            absent = codes == len(levels)
        if column.missing:
            lines.append((f"{name}: missing", name, True, absent))
    labels, names, is_share, cells = map(np.array, zip(*lines, strict=True))
    return Characteristics(labels, names, is_share, cells.T.astype(np.float64))


def moments(values: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Each column's mean and variance, leaving out NaN."""
    weights = np.ones(len(values)) if weights is None else weights
    with np.errstate(invalid="ignore", divide="ignore"):
        total = weights @ ~np.isnan(values)
        mean = weights @ np.nan_to_num(values) / total
        return mean, weights @ np.nan_to_num(values - mean) ** 2 / total


def standardised_differences(
    a: Array, b: Array, weights_a: Array | None = None, weights_b: Array | None = None
) -> Array:
    """(mean of a - mean of b) / sqrt((variance of a + variance of b) / 2), for each column.

    The variances stay unweighted, so that weighting cannot look better by spreading a group.
    """
    gap = moments(a, weights_a)[0] - moments(b, weights_b)[0]
    spread = np.sqrt((moments(a)[1] + moments(b)[1]) / 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.where(np.abs(gap) < 1e-12, 0.0, gap / spread)


def effective_sample_size(weights: Array) -> float:
    """Kish's: the number of unweighted people who would give a mean of the same precision."""
    return float(weights.sum() ** 2 / (weights**2).sum())
