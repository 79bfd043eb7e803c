"""What `evaluate` finds: every number of a page, and the checks that its verdict rests on."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from omoptwin.arrays import Array
from omoptwin.tables import Tables

FIGURES = pl.Schema(
    {
        **dict.fromkeys(["metric", "model", "subset", "item"], pl.String),
        **dict.fromkeys(["x", "value", "low", "high"], pl.Float64),
        "people": pl.Int64,
        "partition": pl.String,
        "linked": pl.Boolean,
    }
)
CHECKS = pl.Schema(
    {
        "check": pl.String,
        "value": pl.Float64,
        "threshold": pl.Float64,
        "outcome": pl.String,
        "reason": pl.String,
        "people": pl.Int64,
        "measure": pl.String,
        "higher_is_better": pl.Boolean,
        "privacy": pl.Boolean,
    }
)


@dataclass(frozen=True)
class Rule:
    """A check. Its thresholds are set beforehand, and never moved to suit a result."""

    name: str
    care: float
    """Beyond this, the verdict is at best "use with care"."""
    fail: float | None
    """Beyond this, the verdict is "do not use"."""
    good: str
    """The reason given for a pass. Reasons hold no count of patients, which may need masking."""
    bad: str
    higher_is_better: bool = False
    measure: str = ""
    """What the value is, where the name does not say."""
    privacy: bool = False
    """Whether failing it withholds the synthetic rows."""

    def judge(self, value: float) -> tuple[str, float, str]:
        """The outcome, the threshold that decided it, and the reason."""
        sign = -1 if self.higher_is_better else 1
        if math.isnan(value):
            return "care", self.care, "There are too few data to make this check."
        if self.fail is not None and sign * value > sign * self.fail:
            return "fail", self.fail, self.bad
        if sign * value > sign * self.care:
            return "care", self.care, self.bad
        return "pass", self.care, self.good


@dataclass
class Findings:
    facts: dict[str, str] = field(default_factory=dict)
    """Text that the page needs, such as a unit. Never a count or a patient's value."""
    categories: list[tuple[str, str, int]] = field(default_factory=list)
    """A column, a category and its people. Figures name it `COLUMN: CATEGORY` in `item`, or
    have the two in `subset` and `item`."""
    _figures: list[list[Array]] = field(default_factory=list)
    _checks: list[tuple[Any, ...]] = field(default_factory=list)

    def add(
        self,
        metric: str,
        model: str,
        value: ArrayLike,
        *,
        subset: ArrayLike = "",
        item: ArrayLike = "",
        x: ArrayLike = math.nan,
        low: ArrayLike = math.nan,
        high: ArrayLike = math.nan,
        people: ArrayLike = 0,
        partition: ArrayLike = "",
        linked: ArrayLike = False,
    ) -> None:
        """One figure, or a curve or map of them: the arguments broadcast as numpy's do.

        Args:
            model: Whose figure it is: `real`, `default`, `paper` or a baseline.
            people: The smallest count of real people that the figure rests on or reveals: for a
                share k of n, the lesser of k and n - k. The figure is masked when that is above 0
                and below `min_cell_count`.
            partition: Names the whole of which the figure is a part, such as a histogram. Masking
                then hides further parts, so that none can be found by subtraction.
            linked: A model's linked figures of one item are masked together, such as a line of
                Table 1 in each arm: a known total would give one away from the others.
        """
        given = (metric, model, subset, item, x, value, low, high, people, partition, linked)
        self._figures.append([c.flatten() for c in np.broadcast_arrays(*map(np.asarray, given))])

    def check(self, rule: Rule, value: float, *, people: int = 0) -> None:
        outcome, threshold, reason = rule.judge(float(value))
        about = rule.measure, rule.higher_is_better, rule.privacy
        self._checks.append((rule.name, float(value), threshold, outcome, reason, people, *about))

    def tables(self) -> Tables:
        facts = pl.Schema({"fact": pl.String, "value": pl.String})
        categories = pl.Schema({"column": pl.String, "category": pl.String, "people": pl.Int64})
        columns = (
            pl.concat(
                [
                    pl.Series(name, dtype=kind),
                    *(pl.Series(row[i]).cast(kind) for row in self._figures),
                ]
            )
            for i, (name, kind) in enumerate(FIGURES.items())
        )
        return {
            "categories": pl.DataFrame(self.categories, categories, orient="row"),
            "figures": pl.DataFrame(columns).fill_nan(None).rechunk(),
            "checks": pl.DataFrame(self._checks, CHECKS, orient="row").fill_nan(None),
            "facts": pl.DataFrame(list(self.facts.items()), facts, orient="row"),
        }


def verdict(checks: pl.DataFrame) -> str:
    outcomes = set(checks["outcome"])
    return (
        "do not use" if "fail" in outcomes else "use with care" if "care" in outcomes else "usable"
    )
