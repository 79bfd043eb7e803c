"""The copy audit: do synthetic rows lie closer to training rows than other real people do?"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import betabinom
from sklearn.neighbors import NearestNeighbors

from omoptwin.metrics.fidelity import Array, subsample

MOST_ROWS = 5000
NEAR = 0.05
"""A row is near when it is closer to a training row than all but this share of held-out rows."""
FALSE_ALARMS = 0.001


@dataclass(frozen=True)
class Share:
    synthetic: float
    held_out: float
    limit: float
    """What an independent real sample stays below, but for `FALSE_ALARMS` of the time."""


@dataclass(frozen=True)
class CopyAudit:
    exact: Share
    very_near: Share
    """As close as the closest held-out row. It finds a few copies that `near` would drown."""
    near: Share
    synthetic_distance: float
    """The median distance to the closest training row, in standard deviations."""
    held_out_distance: float


def _limit(hits: float, misses: float, draws: int) -> float:
    return float(betabinom.ppf(1 - FALSE_ALARMS, draws, hits, misses)) / draws


def copy_audit(training: Array, held_out: Array, synthetic: Array, seed: int) -> CopyAudit:
    """Rows are numeric and without NaN. `held_out` are people whom the generator never saw."""
    rng = np.random.default_rng(seed)
    spread = training.std(0)
    spread = np.where(spread > 0, spread, 1)
    index = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(training / spread)

    def closest(rows: Array) -> Array:
        rows = subsample(rows, MOST_ROWS, rng)
        nearest = index.kneighbors(rows / spread, return_distance=False)[:, 0]
        # Measured again directly: the search's own distance is not exactly 0 for a copy.
        return np.asarray(np.linalg.norm((rows - training[nearest]) / spread, axis=1).round(5))

    real, fake = closest(held_out), closest(synthetic)

    # Discrete rows repeat by chance. Repeats among the training rows sharpen that rate.
    counts = np.unique(training, axis=0, return_counts=True)[1]
    repeats = int(counts[counts > 1].sum() + (real == 0).sum())
    # Repeats come in pairs, so they carry half the evidence of independent draws.
    others = len(training) + len(real) - repeats
    exact_limit = _limit(repeats / 2 + 0.5, others / 2 + 0.5, len(fake))

    def within(cut: float) -> Share:
        # An independent sample's share up to the k-th of m held-out rows is Beta(k, m + 1 - k).
        k = int((real <= cut).sum())
        limit = _limit(k, len(real) + 1 - k, len(fake))
        return Share(float((fake <= cut).mean()), k / len(real), limit)

    return CopyAudit(
        Share(float((fake == 0).mean()), float((real == 0).mean()), exact_limit),
        within(real.min()),
        within(np.sort(real)[int(NEAR * len(real))]),
        float(np.median(fake)),
        float(np.median(real)),
    )


def halved_audit(training: Array, synthetic: Array, seed: int) -> CopyAudit:
    """For a model that saw everyone: the worse of two audits, each half held out from the other.

    The model saw both halves, but only memorising brings it closer to one than the other half is.
    """
    a, b = np.array_split(np.random.default_rng(seed).permutation(training), 2)
    audits = [copy_audit(*halves, synthetic, seed) for halves in ((a, b), (b, a))]
    return max(
        audits, key=lambda x: max(s.synthetic - s.limit for s in (x.exact, x.very_near, x.near))
    )
