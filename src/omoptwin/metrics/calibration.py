"""Whether predicted risks of a binary outcome are accurate and mean what they say."""

from typing import NamedTuple

import numpy as np
from scipy.special import logit
from scipy.stats import beta
from sklearn.linear_model import LogisticRegression

from omoptwin.metrics.fidelity import Array


class Estimate(NamedTuple):
    """With its 95% interval."""

    value: float
    low: float
    high: float


def ratio(numerators: Array, denominators: Array, people: Array | None = None) -> Estimate:
    """The ratio of two sums. The interval allows for rows of one person being alike.

    `people` numbers each row's person from 0. The variance is the delta method's.
    """
    if not denominators.sum():
        return Estimate(np.nan, np.nan, np.nan)
    value = float(numerators.sum() / denominators.sum())
    residuals = numerators - value * denominators
    if people is not None:
        residuals = np.bincount(people, residuals)
    margin = float(1.96 * np.linalg.norm(residuals) / denominators.sum())
    return Estimate(value, value - margin, value + margin)


def mean(values: Array, people: Array | None = None) -> Estimate:
    return ratio(values, np.ones(len(values)), people)


def brier(outcomes: Array, risks: Array, people: Array | None = None) -> Estimate:
    """The mean squared error of the risks."""
    return mean((outcomes - risks) ** 2, people)


def calibration_slope(outcomes: Array, risks: Array) -> float:
    """Of the outcome on the risk's log odds (Cox 1958). Below 1, the risks are too extreme."""
    if len(np.unique(outcomes)) < 2 or np.ptp(risks) == 0:
        return np.nan
    odds = logit(risks.clip(1e-6, 1 - 1e-6))[:, None]
    return float(LogisticRegression(C=np.inf, tol=1e-8).fit(odds, outcomes).coef_[0, 0])


class Curve(NamedTuple):
    """An entry per group of rows, in the order of risk."""

    predicted: Array
    observed: Array
    low: Array
    high: Array
    people: Array
    """The lesser of the group's events and non-events, for masking."""


def calibration_curve(outcomes: Array, risks: Array, events_per_group: int = 15) -> Curve:
    """Up to ten groups that each expect equally many events, with Jeffreys intervals.

    Groups of equal size would spend most of the curve on risks that are all close to zero.
    """
    level = np.unique(risks, return_inverse=True)[1]
    expected = np.bincount(level, risks)
    count = int(np.clip(min(risks.sum(), (1 - risks).sum()) // events_per_group, 1, 10))
    share = (expected.cumsum() - expected / 2) / max(expected.sum(), 1e-12)
    group = np.unique((share * count).astype(int), return_inverse=True)[1][level]
    sizes, events = np.bincount(group), np.bincount(group, outcomes)
    low, high = beta.ppf([[0.025], [0.975]], events + 0.5, sizes - events + 0.5)
    observed, fewest = events / sizes, np.minimum(events, sizes - events).astype(int)
    predicted = np.bincount(group, risks) / sizes
    return Curve(predicted, observed, np.minimum(low, observed), np.maximum(high, observed), fewest)
