"""The treatment's effect by every method, its curves, and the checks that compare them."""

import warnings
from typing import NamedTuple

import numpy as np
import polars as pl
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError

from omoptwin.arrays import Array
from omoptwin.metrics.survival import cox
from omoptwin.report.findings import Findings
from omoptwin.studies.trials.design import Design, Outcomes
from omoptwin.studies.trials.estimand import RATIOS, Estimand, bootstrap_weights, interval

CURVE_STEP = 10
"""A real curve has a point only where this many events have passed since the one before."""
LEVEL_SLACK = 0.02
"""Of the outcome's standard deviation: a gap below this does not count in a large trial."""


class Recorder(NamedTuple):
    findings: Findings
    design: Design
    estimand: Estimand
    trial: Outcomes

    @property
    def arms(self) -> Array:
        return np.array([str(arm) for arm in self.design.arms])

    def people(self, *, at_horizon: bool = True) -> int:
        """The smallest count that any arm's risk, or else its hazard, reveals.

        It stands for every arm, since the others and the total would give that one away.
        """
        arm, time, event = self.trial
        if not (self.design.time and at_horizon):
            return int(self.design.information(self.trial).min())
        events = np.bincount(arm, event & (time <= self.estimand.horizon))
        counts = np.r_[events, self.estimand.counts - events]
        return int(counts[counts > 0].min())

    def summary(self, model: str, population: str, summary: Array) -> None:
        """Each arm's risk or mean, and every effect."""
        people, main = self.people(), self.estimand.main
        value, low, high = interval(self.estimand.levels(summary))
        arms = {"item": self.arms, "low": low, "high": high}
        self.findings.add("arm_outcome", model, value, subset=population, people=people, **arms)
        for metric, draws in self.estimand.effects(summary).items():
            if (metric, model) != (main, "real"):
                self.effect(metric, model, population, interval(draws), logged=metric in RATIOS)

    def effect(
        self,
        metric: str,
        model: str,
        subset: str,
        limits: tuple[Array, Array, Array],
        *,
        logged: bool,
        x: float = np.nan,
    ) -> None:
        value, low, high = np.exp(limits) if logged else limits
        people, own = (
            self.people(at_horizon=not logged),
            {"item": self.arms[1:], "low": low, "high": high},
        )
        self.findings.add(metric, model, value, subset=subset, x=x, people=people, **own)

    def unadjusted(self, seen: Outcomes, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        """The main effect as a trial's statistician would report it."""
        if self.design.kind != "survival":
            summary = self.estimand.summarise(seen, bootstrap_weights(200, len(seen.arm), rng))
            return interval(self.estimand.effects(summary)[self.estimand.main])
        limits = np.full((3, len(self.arms) - 1), np.nan)
        for arm in range(1, len(self.arms)):
            pair = seen.among(np.isin(seen.arm, [0, arm]))
            if len(np.unique(pair.arm[pair.event])) == 2:
                limits[:, arm - 1] = cox_limits(pair._replace(arm=pair.arm > 0))
        return limits[0], limits[1], limits[2]

    def twins(
        self,
        model: str,
        population: str,
        twins: list[Outcomes],
        shown: int,
        rng: np.random.Generator,
    ) -> Array:
        """Each twin's own effect, their median as in the paper, and curves. Returns all pooled."""
        logged = self.estimand.main in RATIOS
        each = [self.unadjusted(twin, rng) for twin in twins[:shown]]
        for number, limits in enumerate(each, 1):
            self.effect("twin_effect", model, population, limits, logged=logged, x=number)
        median: Array = np.median(each, axis=0)
        self.effect("twin_median", model, population, tuple(median), logged=logged)
        everyone = Outcomes(*map(np.concatenate, zip(*twins, strict=True)))
        pooled = self.estimand.summarise(everyone, bootstrap_weights(20, len(everyone.arm), rng))
        if self.design.kind == "survival":
            even = self.estimand.even
            curves = pooled[0][:, np.searchsorted(self.estimand.grid, even)]
            arms = self.arms[:, None]
            self.findings.add("survival", model, curves, subset=population, item=arms, x=even)
        return pooled

    def real_curves(self, summary: Array) -> None:
        even = self.estimand.even
        value, low, high = interval(summary[..., np.searchsorted(self.estimand.grid, even)])
        for arm, name in enumerate(self.arms):
            _, time, event = self.trial.among(self.trial.arm == arm)
            passed = np.searchsorted(np.sort(time[event]), even, "right")
            points: list[int] = []
            people = []
            # From the horizon backwards, since the risk there is published too.
            for point in range(len(even) - 1, -1, -1):
                since = passed[points[-1]] - passed[point] if points else CURVE_STEP
                if since >= CURVE_STEP and not 0 < passed[point] < CURVE_STEP:
                    points.append(point)
                    people.append(min(since, (time >= even[point]).sum(), self.people()))
            own = {"low": low[arm, points], "high": high[arm, points], "x": even[points]}
            where = {"subset": "trial", "item": name, "people": np.array(people, int)}
            self.findings.add("survival", "real", value[arm, points], **own, **where)

    def effect_gap(self, summary: Array, reference: Array) -> float:
        """The largest gap between the main effects, in standard errors."""
        ours, theirs = (self.estimand.effects(s)[self.estimand.main] for s in (summary, reference))
        return _gap(ours, theirs)

    def control_gap(self, summary: Array, reference: Array) -> float:
        """The same for the control arm's risk or mean."""
        ours, theirs = (self.estimand.levels(s)[:, :1] for s in (summary, reference))
        spread = (self.trial.event if self.design.time else self.trial.value).std() or 0.5
        return _gap(ours, theirs, LEVEL_SLACK * spread)


def _gap(ours: Array, theirs: Array, slack: float = 1e-12) -> float:
    """The error is the reference's and, where ours has a bootstrap, that of drawing few twins."""
    variance = sum(draws[1:].var(0) for draws in (ours, theirs) if len(draws) > 1)
    return float((np.abs(ours[0] - theirs[0]) / np.sqrt(variance + slack**2)).max())


def cox_limits(pair: Outcomes) -> Array:
    """The log hazard ratio and its limits, NaN where there is none."""
    rows, everyone = pl.DataFrame(pair._asdict()).to_pandas(), np.ones((1, len(pair.arm)))
    try:
        with warnings.catch_warnings(action="ignore"):
            # A start near the answer, on lifelines' standardised scale, saves most of its steps.
            near = cox(pair.arm[:, None] * 1.0, pair.value, pair.event, everyone, np.zeros(0), 1e-6)
            fit = CoxPHFitter().fit(
                rows, "value", "event", initial_point=near[0][0] * rows["arm"].std()
            )
    except ConvergenceError:
        return np.full(3, np.nan)
    limits = np.r_[fit.params_.item(), fit.confidence_intervals_.to_numpy()[0]]
    return np.where(np.abs(limits).max() < 20, limits, np.nan)
