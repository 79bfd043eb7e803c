"""What is estimated. Every method sums up each arm in the same way, and effects follow from that.

A summary is (draws, arms, grid): survival on the grid, or the mean outcome alone. Draw 0 is the
estimate itself, and the others are its bootstrap.
"""

import math

import numpy as np

from omoptwin.arrays import Array
from omoptwin.metrics.survival import kaplan_meier, marginal_log_hazard_ratio, restricted_mean
from omoptwin.studies.trials.design import Design, Outcomes

MAIN = {"survival": "hazard_ratio", "binary": "risk_ratio", "continuous": "mean_difference"}
RATIOS = {"hazard_ratio", "risk_ratio", "odds_ratio"}
"""These are held as logarithms."""
STEPS = 20


class Estimand:
    def __init__(self, design: Design, trial: Outcomes, horizon: float | None) -> None:
        self.kind, self.main = design.kind, MAIN[design.kind]
        self.counts = np.bincount(trial.arm)
        self.grid = np.zeros(1)
        if self.kind != "survival":
            return
        time, arms = trial.value, [trial.value[trial.arm == a] for a in range(len(self.counts))]
        if horizon is None or horizon > min(own.max() for own in arms):
            # While a tenth of every arm is still followed, in two digits.
            limit = min(np.quantile(own, 0.9) for own in arms) or time.max() or 1.0
            places = 1 - math.floor(math.log10(limit))
            horizon = math.floor(limit * 10.0**places + 1e-9) / 10.0**places
        self.horizon = horizon
        knots = np.quantile(time[trial.event], np.linspace(0, 1, STEPS + 1), method="nearest")
        values, ties = np.unique(time[trial.event], return_counts=True)
        # Many events at one time are a jump in the curve, which needs a point on either side.
        jumps, nudge = values[ties > max(trial.event.sum() / 50, 2)], 1e-6 * horizon
        self.even = np.linspace(0, horizon, STEPS + 1)
        self.grid = np.unique(np.r_[-nudge, self.even, knots, jumps, jumps - nudge])
        self.followed = kaplan_meier(time, ~trial.event, (self.grid[1:] + self.grid[:-1]) / 2)

    def summarise(self, outcomes: Outcomes, weights: Array | None = None) -> Array:
        """Kaplan-Meier curves or means, for each row of `weights`."""
        weights = np.ones((1, len(outcomes.arm))) if weights is None else weights
        arms = []
        for arm in range(len(self.counts)):
            rows = outcomes.arm == arm
            (_, value, event), own = outcomes.among(rows), weights[:, rows]
            if self.kind == "survival":
                arms.append(kaplan_meier(value, event, self.grid, own))
            else:
                arms.append((own @ value / own.sum(1).clip(1e-300))[:, None])
        return np.stack(arms, 1)

    def levels(self, summary: Array) -> Array:
        """(draws, arms): the risk by the horizon, or the mean."""
        if self.kind == "survival":
            return np.asarray(1 - summary[..., np.searchsorted(self.grid, self.horizon)])
        return summary[..., 0]

    def effects(self, summary: Array) -> dict[str, Array]:
        """Each as (draws, arms - 1), against the control. The main one comes first."""

        def against_control(values: Array) -> Array:
            return np.asarray(values[:, 1:] - values[:, :1])

        levels = self.levels(summary)
        if self.kind == "continuous":
            return {"mean_difference": against_control(levels)}
        if self.kind == "binary":
            risk = levels.clip(1e-6, 1 - 1e-6)
            return {
                "risk_ratio": against_control(np.log(risk)),
                "odds_ratio": against_control(np.log(risk / (1 - risk))),
                "risk_difference": against_control(levels),
            }
        ratios = [
            marginal_log_hazard_ratio(
                summary[:, 0], summary[:, arm], self.followed, count / (count + self.counts[0])
            )
            for arm, count in enumerate(self.counts[1:], 1)
        ]
        return {
            "hazard_ratio": np.column_stack(ratios),
            "risk_difference": against_control(levels),
            "rmst_difference": against_control(restricted_mean(summary, self.grid, self.horizon)),
        }


def bootstrap_weights(draws: int, people: int, rng: np.random.Generator) -> Array:
    """A row of ones, and then the Bayesian bootstrap's."""
    return np.vstack([np.ones(people), rng.exponential(size=(draws, people))])


def interval(draws: Array) -> tuple[Array, Array, Array]:
    """The estimate and its 95% limits, which are NaN without a bootstrap."""
    if len(draws) == 1:
        return draws[0], draws[0] * np.nan, draws[0] * np.nan
    low, high = np.quantile(draws[1:], [0.025, 0.975], axis=0, method="median_unbiased")
    return draws[0], np.minimum(low, draws[0]), np.maximum(high, draws[0])
