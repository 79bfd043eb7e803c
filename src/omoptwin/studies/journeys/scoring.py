"""What every part of the evaluation works from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from omoptwin.arrays import Array
from omoptwin.config.base import Run
from omoptwin.metrics.prediction import Score, skill
from omoptwin.report.findings import Findings
from omoptwin.splits import folds
from omoptwin.studies.journeys.coding import Coding, Cohort
from omoptwin.studies.journeys.models import FOLDS, Fitted
from omoptwin.tables import Tables

FIRST = ("default", "paper")


@dataclass
class Scoring:
    fitted: Fitted
    """The final model. Only its coding and its encoder are used, alike for all that is compared."""
    visits: pl.DataFrame
    """Those of all training patients. A large study scores only some: `samples["real"]`."""
    samples: Tables
    run: Run
    findings: Findings = field(default_factory=Findings)

    @property
    def coding(self) -> Coding:
        return self.fitted.coding

    def everyone(self) -> tuple["Scoring", Array]:
        """With all training patients as `real`, and the rows that the scored visits have there."""
        rows = np.flatnonzero(self.visits[self.coding.id].is_in(self.ids.implode()))
        return Scoring(self.fitted, self.visits, {"real": self.visits}, self.run), rows

    @cached_property
    def real(self) -> Cohort:
        return self.coding.numbers(self.samples["real"])

    @cached_property
    def scores(self) -> Cohort:
        return self.coding.scores(self.real)

    @cached_property
    def ids(self) -> pl.Series:
        return self.samples["real"][self.coding.id].gather(self.real.first)

    @cached_property
    def fold(self) -> Array:
        return folds(self.ids, self.run.seed, FOLDS)

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.run.seed)

    def tables(self, kind: str) -> dict[str, pl.DataFrame]:
        """Each model's table of this kind."""
        found = {key.removesuffix(f"-{kind}") for key in self.samples if key.endswith(f"-{kind}")}
        ordered = sorted(found, key=lambda model: (model not in FIRST, model))
        return {model: self.samples[f"{model}-{kind}"] for model in ordered}

    def add(self, metric: str, model: str, score: Score, **where: Any) -> None:
        self.findings.add(metric, model, score.value, low=score.low, high=score.high, **where)


def ratio(patient: Array, numerators: ArrayLike, denominators: ArrayLike = 1.0) -> Score:
    """Of two sums over visits, or a mean. A patient's visits count as one piece of evidence."""
    own = np.unique(patient, return_inverse=True)[1]
    above, below = (
        np.bincount(own, np.broadcast_to(v, own.shape)) for v in (numerators, denominators)
    )
    if not below.any():
        return Score(np.nan, np.zeros(0))
    removed = skill(above, below)
    return Score(1 - removed.value, -removed.influence)


def people(patient: Array, marked: Array | None = None) -> int:
    """The patients behind a figure; for a share, the fewer of those with and without the mark."""
    groups = [patient] if marked is None else [patient[marked], patient[~marked]]
    return min((len(np.unique(group)) for group in groups if len(group)), default=0)
