"""Survival curves and hazard ratios, for many sets of weights at once.

lifelines fits one sample at a time, which is too slow for a bootstrap. These are tested against it.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from omoptwin.arrays import Array


class RiskSets:
    """Sums over the people at risk, and over those with the event, at each time of an event."""

    def __init__(self, time: Array, event: Array) -> None:
        event = event.astype(bool)
        self.times, self.ties = np.unique(time[event], return_counts=True)
        self.passed = self.passed_by(time)
        cells, shape = (self.passed, np.arange(len(time))), (len(self.times) + 1, len(time))
        self.leaving, self.failed = (
            csr_array((marks * 1.0, cells), shape)[1:] for marks in (np.ones(len(time)), event)
        )
        self.failed.eliminate_zeros()

    def passed_by(self, times: Array) -> Array:
        """How many times of an event are at or before each of these."""
        return np.searchsorted(self.times, times, "right")

    def at_risk(self, values: Array) -> Array:
        """People are on the first axis, which becomes that of the times."""
        return np.asarray((self.leaving @ values)[::-1].cumsum(0)[::-1])

    def failing(self, values: Array) -> Array:
        return np.asarray(self.failed @ values)


def kaplan_meier(time: Array, event: Array, grid: Array, weights: Array | None = None) -> Array:
    """Survival at the times of the grid: a curve for each row of `weights`."""
    weights = np.ones(len(time)) if weights is None else weights
    sets = RiskSets(time, event)
    hazard = sets.failing(weights.T) / sets.at_risk(weights.T).clip(1e-300)
    curves = np.insert((1 - hazard).clip(0).cumprod(0), 0, 1, axis=0)
    return np.asarray(curves[sets.passed_by(grid)].T)


def cox(
    x: Array, time: Array, event: Array, weights: Array, grid: Array, ridge: float = 0.0
) -> tuple[Array, Array]:
    """Coefficients and the baseline's cumulative hazard on the grid, for each row of `weights`.

    People who tie count as at risk for part of the tie, which comes close to Efron's method.
    """
    sets, width = RiskSets(time, event), x.shape[1]
    gone = (sets.ties - 1) / (2 * sets.ties)
    columns = np.column_stack([np.ones(len(x)), x])
    coefficients, baselines = np.zeros((len(weights), width)), []
    for row, weight in enumerate(weights):
        beta, deaths = coefficients[0].copy(), sets.failing(weight)
        for _ in range(30):
            risk = weight * np.exp(x @ beta)
            weighted = columns * risk[:, None]
            sums = (sets.at_risk(weighted) - gone[:, None] * sets.failing(weighted)).T
            hazard, means = deaths / sums[0], sums[1:] / sums[0]
            cumulative = np.r_[0, hazard.cumsum()]
            spared = event * np.r_[0, hazard * gone][sets.passed]
            expected = risk * (cumulative[sets.passed] - spared)
            information = (x.T * expected) @ x - (means * deaths) @ means.T + ridge * np.eye(width)
            step = np.linalg.solve(information, (weight * event - expected) @ x - ridge * beta)
            size = np.abs(step).max(initial=0)
            if size < 1e-4:
                break
            beta += step / max(size, 1)
        coefficients[row] = beta
        baselines.append(cumulative[sets.passed_by(grid)])
    return coefficients, np.array(baselines)


def marginal_log_hazard_ratio(
    control: Array, treated: Array, followed: Array, share: float
) -> Array:
    """What an unadjusted Cox model finds in an endless trial with these survival curves.

    Args:
        control: Survival on a grid that starts before any event, on the last axis.
        followed: For each interval of the grid, the chance of not being censored before it.
        share: The treated arm's share of the two arms.
    """
    arms = (1 - share) * control, share * treated
    events = [-np.diff(curve) * followed for curve in arms]
    at_risk = [(curve[..., 1:] + curve[..., :-1]).clip(1e-300) for curve in arms]
    odds, total = np.log(at_risk[1]) - np.log(at_risk[0]), events[0] + events[1]
    ratio = np.zeros((*total.shape[:-1], 1))
    for _ in range(12):
        chance = expit(odds + ratio)
        score = (events[1] - total * chance).sum(-1, keepdims=True)
        information = (total * chance * (1 - chance)).sum(-1, keepdims=True)
        ratio += (score / information.clip(1e-300)).clip(-1, 1)
    return ratio[..., 0]


def restricted_mean(curves: Array, grid: Array, horizon: float) -> Array:
    """The area under survival curves up to a time of the grid."""
    within = grid <= horizon
    return np.asarray(np.trapezoid(curves[..., within], grid[within].clip(0)))
