"""What an attacker with the synthetic rows learns about training people, and not about others."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import norm, rankdata

from omoptwin.arrays import Array, subsample
from omoptwin.metrics.copies import FALSE_ALARMS, Gauge
from omoptwin.metrics.neighbours import distances, in_deviations, nearest

TARGETS = 1500
"""Of training people, and as many of held-out people."""
FEWEST_TARGETS = 5
SYNTHETIC_ROWS = (10_000, 100_000)
"""The attacker gets as many rows as there were training people, within these limits."""
CORRECT = 0.25
"""A guess within this many standard deviations is right. A wrong category is at least 2 off."""
CHANCE = float(norm.isf(FALSE_ALARMS))


class Release(NamedTuple):
    """Numeric rows without NaN. Each real row is another person's."""

    training: Array
    held_out: Array
    synthetic: Array


class Attacks(NamedTuple):
    membership: Gauge
    """The AUC of telling training people from held-out people."""
    attributes: Gauge
    """The share of hidden values that are guessed right, of training and of held-out people."""


def by_folds(rows: Array, fold: Array, synthetic: dict[int, Array]) -> Iterator[Release]:
    """For cross-fitted generators, by the fold that each never saw.

    Each is attacked on the next fold, so that no patient counts twice on one side.
    """
    for own, following in zip(synthetic, np.roll([*synthetic], -1), strict=True):
        yield Release(rows[fold == following], rows[fold == own], synthetic[own])


def _closeness(people: Array, synthetic: Array) -> Array:
    """How much closer a synthetic row is than another real person, who shows what is usual."""
    fake, real = distances(people, synthetic)[:, 0], distances(people, people, 2)[:, 1]
    return np.asarray((real + 1e-9) / (real + fake + 2e-9))


def _guessed(people: Array, synthetic: Array, features: Array, rng: np.random.Generator) -> Array:
    """Each person's share of features that the row nearest in half of the others gives away."""
    count, right = features.max() + 1, []
    half = rng.permutation(count)[features] < count // 2
    for known in (half, ~half):
        closest = synthetic[nearest(people[:, known], synthetic[:, known])[:, 0]]
        wrong = np.abs(closest - people) > CORRECT
        right += [~wrong[:, features == f].any(1) for f in np.unique(features[~known])]
    return np.asarray(np.mean(right, 0))


def attack(releases: Sequence[Release], features: Array, seed: int) -> Attacks:
    """Pooled over the releases. `features` numbers the feature of each column, from 0."""
    rng, most = np.random.default_rng(seed), TARGETS // max(len(releases), 1)
    member, closeness, guessed = [np.empty(0, bool)], [], []
    for training, held_out, synthetic in releases:
        # Equally many, so that no release's own level passes for a difference between the sides.
        if size := min(len(training), len(held_out), most):
            people, synthetic = in_deviations(
                np.vstack([subsample(rows, size, rng) for rows in (training, held_out)]),
                subsample(synthetic, int(np.clip(len(training), *SYNTHETIC_ROWS)), rng),
            )
            member.append(np.arange(2 * size) < size)
            closeness.append(_closeness(people, synthetic))
            # With a single feature there is nothing to guess it from.
            alone = np.zeros(2 * size)
            guessed.append(_guessed(people, synthetic, features, rng) if features.max() else alone)
    inside = np.concatenate(member)
    if (n := int(inside.sum())) < FEWEST_TARGETS:
        return Attacks(*[Gauge(np.nan, np.nan, np.nan)] * 2)
    # Mann and Whitney's statistic, with its variance when membership makes no difference.
    ranks, shares = rankdata(np.concatenate(closeness)), np.concatenate(guessed)
    auc, error = (ranks[inside].mean() - (n + 1) / 2) / n, ranks.std(ddof=1) / (2 * n**3) ** 0.5
    others, spread = shares[~inside].mean(), shares.std(ddof=1) * (2 / n) ** 0.5
    return Attacks(
        Gauge(float(auc), 0.5, float(0.5 + CHANCE * error)),
        Gauge(float(shares[inside].mean()), float(others), float(others + CHANCE * spread)),
    )
