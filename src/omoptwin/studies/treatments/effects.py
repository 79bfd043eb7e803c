"""One treatment's average effect, with the other treatments as they were given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from omoptwin.arrays import Array
from omoptwin.metrics.balance import effective_sample_size, standardised_differences
from omoptwin.metrics.prediction import Score
from omoptwin.studies.treatments import checks
from omoptwin.studies.treatments.cases import seen_both_ways

CHANCE = 3.0
"""Standard errors. The largest of many standardised differences gets this far by chance."""
UNSEEN_EVENTS = 3
"""Added to each arm's variance. By the rule of three, an arm without events may expect these."""


def _with_unseen_events(score: Score, y: Array, sizes: list[float]) -> Score:
    """An arm with few events shows too little variance, which would pass for a clear benefit."""
    if y.dtype.kind != "i":
        return score
    return replace(score, unseen=sum(UNSEEN_EVENTS / size**2 for size in sizes) ** 0.5)


@dataclass(frozen=True)
class Comparison:
    """Treated against untreated, among the patients who were seen both ways."""

    given: Array
    propensity: Array
    """Held out, as are the predictions that the methods take."""

    @cached_property
    def supported(self) -> Array:
        return seen_both_ways(self.propensity)

    @cached_property
    def arms(self) -> list[tuple[Array, Array]]:
        """The rows and inverse-probability weights of the treated, then of the untreated."""
        treated, untreated = self.given & self.supported, ~self.given & self.supported
        return [
            (treated, 1 / self.propensity[treated]),
            (untreated, 1 / (1 - self.propensity[untreated])),
        ]

    @cached_property
    def effective_sizes(self) -> list[float]:
        return [effective_sample_size(w) if len(w) else 0 for _, w in self.arms]

    @property
    def effective_size(self) -> float:
        """Of the smaller arm."""
        return min(self.effective_sizes)

    @property
    def allowance(self) -> float:
        """The largest standardised difference that chance explains."""
        return float(CHANCE * sum(1 / size for size in self.effective_sizes) ** 0.5)

    def lack_of_overlap(self) -> str:
        """Why no effect can be given, if so."""
        if np.isnan(self.propensity).all():
            return "Too few patients had it, or too few went without."
        if self.supported.mean() < checks.LEAST_SUPPORTED:
            return "Too many patients are of a kind that nearly always, or never, has it."
        if self.effective_size < checks.FEWEST:
            return "After weighting, the comparison rests on too few patients."
        return ""

    def differences(self, values: Array) -> Array:
        """Each column's standardised difference after weighting."""
        (treated, on), (untreated, off) = self.arms
        return standardised_differences(values[treated], values[untreated], on, off)

    def imbalance(self, values: Array) -> float:
        """The largest of `differences`, less what chance explains."""
        return float(np.nanmax(np.r_[np.abs(self.differences(values)) - self.allowance, 0]))

    def doubly_robust(self, y: Array, predicted: Array, switched: Array) -> Score:
        """Augmented inverse-probability weighting, with each arm's weights normalised."""
        terms = contrast(self.given, predicted, switched)
        for sign, (rows, weights) in zip((1, -1), self.arms, strict=True):
            terms[rows] += (
                sign * weights / weights.sum() * self.supported.sum() * (y - predicted)[rows]
            )
        return _with_unseen_events(Score.mean(terms[self.supported]), y, self.effective_sizes)


def contrast(given: Array, predicted: Array, switched: Array) -> Array:
    """Each patient's prediction with the treatment, minus that without."""
    return np.where(given, predicted - switched, switched - predicted)


def crude_difference(given: Array, y: Array) -> Score:
    share, on, off = given.mean(), y[given].mean(), y[~given].mean()
    score = Score(float(on - off), np.where(given, (y - on) / share, (off - y) / (1 - share)))
    return _with_unseen_events(score, y, [given.sum(), (~given).sum()])


def reliance(given: Array, y: Array, predicted: Array, switched: Array) -> Score:
    """The paper's Eff: how much the held-out loss rises when the treatment is hidden from it."""

    def losses(expected: Array) -> Array:
        if y.dtype.kind != "i":
            return np.asarray((expected - y) ** 2 / y.var())
        return np.asarray(-np.log(np.where(y == 1, expected, 1 - expected).clip(1e-9)))

    return Score.mean(losses(np.where(given, switched, predicted)) - losses(predicted))
