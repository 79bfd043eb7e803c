"""Differences in the series' mean between those with a condition and those without."""

from typing import NamedTuple

import numpy as np
from scipy.stats import chi2

from omoptwin.metrics.fidelity import Array
from omoptwin.studies.labs.samples import Sample


class Contrast(NamedTuple):
    value: float
    error: float
    people: int
    """In the smaller group."""

    @property
    def interval(self) -> dict[str, float]:
        return {"low": self.value - 1.96 * self.error, "high": self.value + 1.96 * self.error}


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
    """How much of the held-out differences the simulated ones miss, beyond sampling error.

    It is 0 for a faithful generator and 1 for one that ignores its conditions, and NaN where the
    held-out series are too few to show any difference.
    """
    own, real, fake = (np.array(marginal(sample)).T for sample in (seen, test, synthetic))
    variance = own[1] ** 2 + real[1] ** 2
    known = variance > 0
    if not known.any():
        return np.nan
    chance = chi2.ppf(0.95, known.sum())
    missed = ((real[0] - np.nan_to_num(fake[0]))[known] ** 2 / variance[known]).sum() - chance
    shown = (real[0][known] ** 2 / variance[known]).sum() - chance
    return float(np.sqrt(max(missed, 0) / shown)) if shown > chance else np.nan
