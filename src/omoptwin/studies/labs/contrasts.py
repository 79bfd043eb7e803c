"""Differences in the series' mean between those with a condition and those without."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm

from omoptwin.arrays import Array
from omoptwin.metrics.prediction import Z
from omoptwin.studies.labs.samples import Sample

FALSE_ALARMS = 0.01
NEGLIGIBLE = 0.1
"""A difference of this many SDs of the series' means."""


class Contrast(NamedTuple):
    value: float
    error: float
    people: int
    """In the smaller group."""

    @property
    def interval(self) -> dict[str, float]:
        return {"low": self.value - Z * self.error, "high": self.value + Z * self.error}


def contrast(sample: Sample, exposed: Array, reference: Array) -> Contrast:
    """The standard error is clustered by person, as one person's stays resemble each other."""
    sizes = int(exposed.sum()), int(reference.sum())
    if min(sizes) < 2:
        return Contrast(np.nan, np.nan, 0)
    means = sample.values.mean(1)
    first, second = means[exposed].mean(), means[reference].mean()
    influence = exposed * (means - first) / np.sqrt(sizes[0] * (sizes[0] - 1))
    influence -= reference * (means - second) / np.sqrt(sizes[1] * (sizes[1] - 1))
    if len(sample.people):
        influence = np.bincount(sample.people, influence)
    people = min(sample.rows(group).headcount for group in (exposed, reference))
    return Contrast(float(first - second), float(np.linalg.norm(influence)), people)


def marginal(sample: Sample) -> list[Contrast]:
    """For each condition: series with it, less all others."""
    return [contrast(sample, column > 0, column <= 0) for column in sample.conditions.T]


def with_only(sample: Sample, drugs: int, chosen: list[int]) -> Array:
    """Which series have the `chosen` of the first `drugs` conditions, and no other of them."""
    wanted = np.isin(np.arange(drugs), chosen)
    return np.asarray(((sample.conditions[:, :drugs] > 0) == wanted).all(1))


def share_missed(seen: Sample, test: Sample, synthetic: Sample) -> float:
    """The largest share of a held-out difference that is missed, beyond sampling error.

    It is 0 for a faithful generator and 1 for one that ignores a condition, and NaN where the
    series are too few to show a difference of one SD.
    """
    own, real, fake = (np.array(marginal(sample)).T for sample in (seen, test, synthetic))
    chance = norm.isf(FALSE_ALARMS / 2 / own.shape[1]) * np.hypot(own[1], real[1])
    spread = seen.values.mean(1).std()
    missed = (abs(real[0] - np.nan_to_num(fake[0])) - chance).clip(0)
    shares = (missed / (abs(real[0]) - chance).clip(NEGLIGIBLE * spread))[chance < spread]
    return float(shares.max()) if len(shares) else np.nan
