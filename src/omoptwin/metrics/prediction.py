"""How good predictions are: discrimination, calibration and error, with intervals.

`y` holds class codes from 0, and `p` a probability for each class. Most scores come with each
patient's influence, so that two models are compared on the same patients by subtraction.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, stdtrit
from scipy.stats import beta, rankdata

from omoptwin.arrays import Array

Z = 1.959964
FALSE_POSITIVE_RATES = np.linspace(0, 1, 51)


@dataclass(frozen=True)
class Score:
    value: float
    influence: Array
    """Its error is about the mean of these, one for each patient."""
    fewest: float = np.inf
    """The size of the smaller group that it compares, where that calls for Student's t."""
    unseen: float = 0.0
    """A further error that a small sample may fail to show. It widens the interval."""

    @classmethod
    def mean(cls, values: Array) -> "Score":
        return cls(float(values.mean()), values - values.mean())

    @classmethod
    def average(cls, scores: Sequence["Score"]) -> "Score":
        """Of scores of the same patients, such as repeats: they add no patients."""
        values, influences = [s.value for s in scores], [s.influence for s in scores]
        fewest, unseen = min(s.fewest for s in scores), float(np.mean([s.unseen for s in scores]))
        return cls(float(np.mean(values)), np.mean(influences, 0), fewest, unseen)

    def __sub__(self, other: "Score") -> "Score":
        fewest, unseen = min(self.fewest, other.fewest), self.unseen - other.unseen
        return Score(self.value - other.value, self.influence - other.influence, fewest, unseen)

    def among(self, rows: Array) -> "Score":
        """This score of the marked `rows`, as one of all the patients."""
        influence = np.zeros(len(rows))
        influence[rows] = self.influence / rows.mean()
        return replace(self, influence=influence)

    @property
    def error(self) -> float:
        count = len(self.influence)
        return float(self.influence.std(ddof=1) / count**0.5) if count > 1 else np.nan

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        if self.fewest < 2:
            return np.nan
        quantile = stdtrit(self.fewest - 1, 0.975) if np.isfinite(self.fewest) else Z
        return float(quantile * np.hypot(self.error / (1 - 1 / self.fewest) ** 0.5, self.unseen))

    @property
    def low(self) -> float:
        return self.value - self.margin

    @property
    def high(self) -> float:
        return self.value + self.margin


def binary_auc(event: Array, risk: Array) -> Score:
    """With DeLong's placements as the influence. NaN unless both outcomes occur."""
    count, events = len(event), int(event.sum())
    if events in (0, count):
        return Score(np.nan, np.zeros(count))
    below = rankdata(risk)
    below[event] -= rankdata(risk[event])
    below[~event] -= rankdata(risk[~event])
    placement = np.where(event, below / (count - events), 1 - below / events)
    value = float(placement[event].mean())
    influence = (placement - value) * count / np.where(event, events, count - events)
    # A few patients may all be ranked well by luck: allow for one more, who is ranked by chance.
    fewest = min(events, count - events)
    return Score(value, influence, fewest, (value - 0.5) / fewest)


def folded_auc(event: Array, risk: Array, folds: Array) -> Score:
    """The mean over the folds that have both outcomes (LeDell et al. 2015).

    Pooling the folds would bias it down: a fold rich in events has a model that saw few.
    """
    each = [
        (rows, binary_auc(event[rows], risk[rows])) for rows in folds == np.unique(folds)[:, None]
    ]
    parts = [(rows, score) for rows, score in each if not np.isnan(score.value)]
    if not parts:
        return Score(np.nan, np.zeros(len(event)))
    mean = Score.average([score.among(rows) for rows, score in parts])
    # Placements vary about the overall AUC. About its own fold's, a lone event would not vary.
    influence, sizes = mean.influence.copy(), np.zeros(2, int)
    for rows, score in parts:
        counts = np.bincount(event[rows])
        shift = (score.value - mean.value) * len(event) / len(parts)
        influence[rows] += shift / counts[event[rows].astype(int)]
        sizes += counts
    fewest = int(sizes.min())
    return Score(mean.value, influence, fewest, (mean.value - 0.5) / fewest)


def scored_classes(count: int) -> range:
    """Of two classes, the second says it all."""
    return range(count == 2, count)


def auc(y: Array, p: Array, folds: Array | None = None) -> Score:
    """The mean over classes, each against the rest, and over folds."""
    folds = np.zeros(len(y)) if folds is None else folds
    scores = [folded_auc(y == code, p[:, code], folds) for code in scored_classes(p.shape[1])]
    return Score.average([score for score in scores if not np.isnan(score.value)] or scores)


def pair_auc(y: Array, p: Array, folds: Array, first: int, second: int) -> Score:
    """How well two classes are told from each other, whatever the other classes."""
    rows = (y == first) | (y == second)
    logs = np.log(p[rows].clip(1e-30))
    return folded_auc(y[rows] == second, logs[:, second] - logs[:, first], folds[rows])


def brier_losses(y: Array, p: Array) -> Array:
    """Half the squared distance to the true class: for two classes, the usual (p - y)^2."""
    return np.asarray(((p - np.eye(p.shape[1])[y]) ** 2).sum(1) / 2)


def skill(losses: Array, reference: Array) -> Score:
    """The share of the reference's loss that is removed: R squared, or the scaled Brier score."""
    ratio = losses.mean() / reference.mean()
    return Score(float(1 - ratio), (ratio * reference - losses) / reference.mean())


def root_mean(squares: Array) -> Score:
    root = float(squares.mean() ** 0.5)
    return Score(root, (squares - root**2) / (2 * root or 1))


def slope(y: Array, x: Array) -> Score:
    """Of the least-squares line of `y` on `x`; NaN where `x` is constant."""
    x, y = x - x.mean(), y - y.mean()
    if x.std() < 1e-9:
        return Score(np.nan, np.zeros(len(x)))
    value = float((x * y).mean() / x.var())
    return Score(value, x * (y - value * x) / x.var())


def calibration_slope(event: Array, risk: Array) -> Score:
    """Of the outcome's log-odds on the predicted log-odds: under 1, risks are too extreme.

    NaN where risks are constant, or separate the outcomes, as no slope then exists.
    """
    x = logit(risk.astype(np.float64).clip(1e-6, 1 - 1e-6))
    if x.std() < 1e-9 or not 0 < binary_auc(event, x).value < 1:
        return Score(np.nan, np.zeros(len(x)))
    design = np.c_[np.ones(len(x)), x]

    def loss(line: Array) -> tuple[float, Array]:
        odds = design @ line
        return (np.logaddexp(0, odds) - event * odds).sum(), design.T @ (expit(odds) - event)

    line = minimize(loss, [0.0, 1.0], jac=True).x
    fitted = expit(design @ line)
    information = (design.T * fitted * (1 - fitted)) @ design / len(x)
    return Score(float(line[1]), design @ np.linalg.pinv(information)[1] * (event - fitted))


class Calibration(NamedTuple):
    """Patients in equal groups by their prediction."""

    predicted: Array
    observed: Array
    low: Array
    high: Array
    people: Array
    """The smallest count that each group's `observed` reveals."""


def calibration_curve(y: Array, predicted: Array, groups: int = 10) -> Calibration:
    """A boolean `y` gets Jeffreys intervals. Groups have at least 20 patients where possible."""
    groups = int(np.clip(len(y) // 20, 1, groups))
    edges = np.quantile(predicted, np.linspace(0, 1, groups + 1)[1:-1])
    group = np.unique(np.searchsorted(edges, predicted), return_inverse=True)[1]
    size, total = np.bincount(group), np.bincount(group, y)
    centre, observed = np.bincount(group, predicted) / size, total / size
    if y.dtype == bool:
        low, high = (beta.ppf(q, total + 0.5, size - total + 0.5) for q in (0.025, 0.975))
        lesser = np.minimum(total, size - total).astype(int)
        bounds = np.minimum(low, observed), np.maximum(high, observed)
        return Calibration(centre, observed, *bounds, np.where(lesser > 0, lesser, size))
    squares = np.bincount(group, (y - observed[group]) ** 2)
    margin = Z * np.sqrt(squares / (size - 1).clip(1) / size)
    return Calibration(centre, observed, observed - margin, observed + margin, size)


def roc_curve(event: Array, risk: Array) -> Array:
    """The sensitivity at each of `FALSE_POSITIVE_RATES`, so that no point is a patient's."""
    thresholds = np.quantile(risk[~event], 1 - FALSE_POSITIVE_RATES, method="inverted_cdf")
    return np.append((risk[event, None] > thresholds[:-1]).mean(0), 1.0)


def confusion(y: Array, p: Array) -> Array:
    """Counts by true class (down) and most probable class (across)."""
    count = p.shape[1]
    return np.bincount(y * count + p.argmax(1), minlength=count**2).reshape(count, count)


def decision_scores(counts: Array) -> dict[str, float]:
    """From `confusion`. With more than two classes, the mean over classes."""
    hits, given, true = counts.diagonal(), counts.sum(0), counts.sum(1)
    ratios = {"precision": given, "recall": true, "f1": (given + true) / 2}
    scored = list(scored_classes(len(counts)))
    return {"accuracy": float(hits.sum() / true.sum())} | {
        name: float((hits / whole.clip(0.5))[scored].mean()) for name, whole in ratios.items()
    }
