"""Do synthetic rows lie closer to training rows than other real people do?"""

from typing import NamedTuple

import numpy as np
from scipy.stats import betabinom

from omoptwin.arrays import Array, subsample
from omoptwin.metrics.neighbours import distances, in_deviations

MOST_ROWS = 5000
NEAR = 0.05
"""A row is near when it is closer to a training row than all but this share of held-out rows."""
FALSE_ALARMS = 0.001


class Gauge(NamedTuple):
    """A figure of the audit. Higher is worse."""

    found: float
    held_out: float
    """The same for people whom the generator never saw."""
    limit: float
    """What an independent real sample stays below, but for `FALSE_ALARMS` of the time."""
    people: int = 0
    """How few real people `held_out` counts."""


class Copies(NamedTuple):
    exact: Gauge
    very_near: Gauge
    """As close as the closest held-out row. It finds a few copies that `near` would drown."""
    near: Gauge
    singling: Gauge
    """As `near`, by the neighbour-distance ratio. It finds rough copies of unusual people."""
    distance: tuple[float, float]
    """The median distance to the closest training row, of synthetic and of held-out rows."""
    ratio: tuple[float, float]
    """Their median of that distance over the one to the second closest."""


def _limit(hits: float, misses: float, draws: int) -> float:
    return float(betabinom.ppf(1 - FALSE_ALARMS, draws, hits, misses)) / draws


def _within(share: float, fake: Array, real: Array) -> Gauge:
    """How many are at most the value that this share of the real ones lies below."""
    cut = np.sort(real)[int(share * len(real))]
    # An independent sample's share up to the k-th of m held-out rows is Beta(k, m + 1 - k).
    k = int((real <= cut).sum())
    return Gauge(
        float((fake <= cut).mean()), k / len(real), _limit(k, len(real) + 1 - k, len(fake))
    )


def _exact(fake: Array, real: Array, training: Array) -> Gauge:
    # Discrete rows repeat by chance. Repeats among the training rows sharpen that rate.
    counts = np.unique(training, axis=0, return_counts=True)[1]
    repeats = int(counts[counts > 1].sum() + (real == 0).sum())
    # Repeats come in pairs, so they carry half the evidence of independent draws.
    others = len(training) + len(real) - repeats
    limit = _limit(repeats / 2 + 0.5, others / 2 + 0.5, len(fake))
    equal = int((real == 0).sum()) if len(real) else repeats
    return Gauge(float((fake == 0).mean()), equal / (len(real) or len(training)), limit, equal)


def find_copies(training: Array, held_out: Array, synthetic: Array, seed: int) -> Copies:
    """Rows are numeric and without NaN. `held_out` are people whom the generator never saw."""
    rng = np.random.default_rng(seed)
    training, *others = in_deviations(
        training, *(subsample(rows, MOST_ROWS, rng) for rows in (synthetic, held_out))
    )
    pairs = [distances(rows, training, 2) for rows in others]
    fake, real = (pair[:, 0] for pair in pairs)
    # A row that equals two patients singles out neither.
    ratios = [(pair[:, 0] + 1e-9) / (pair[:, -1] + 1e-9) for pair in pairs]
    return Copies(
        _exact(fake, real, training),
        _within(0, fake, real)._replace(people=int((real == 0).sum())),
        _within(NEAR, fake, real),
        _within(NEAR, *ratios),
        (float(np.median(fake)), float(np.median(real))),
        (float(np.median(ratios[0])), float(np.median(ratios[1]))),
    )


def worse(a: Copies, b: Copies) -> Copies:
    """Each gauge of the search in which it comes nearer to its limit; the medians of the first."""
    pairs = zip(a[:4], b[:4], strict=True)
    exact, very_near, near, singling = (max(p, key=lambda g: g.found - g.limit) for p in pairs)
    return Copies(exact, very_near, near, singling, a.distance, a.ratio)


def halved_copies(training: Array, synthetic: Array, seed: int) -> Copies:
    """For a model that saw everyone: the worse of two searches, each half held out from the other.

    The model saw both halves, but only memorising brings it closer to one than the other half is.
    """
    rng = np.random.default_rng(seed)
    a, b = np.array_split(rng.permutation(training), 2)
    found = worse(*(find_copies(*halves, synthetic, seed) for halves in ((a, b), (b, a))))
    # Exact copies need no yardstick but the patients' own repeats, so all of them count at once.
    training, synthetic = in_deviations(training, subsample(synthetic, MOST_ROWS, rng))
    return found._replace(exact=_exact(distances(synthetic, training)[:, 0], np.empty(0), training))
