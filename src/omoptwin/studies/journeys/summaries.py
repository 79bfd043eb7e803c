"""Journeys as rows of fixed width, for classifiers, distances and baselines."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.metrics.associations import pearson
from omoptwin.nn.columns import Categorical, Column
from omoptwin.studies.journeys.coding import Cohort


def _by_patient(cohort: Cohort) -> tuple[pl.DataFrame, pl.Expr]:
    values = pl.DataFrame(cohort.visits, orient="row", nan_to_null=True).fill_nan(None)
    return values.with_columns(patient=cohort.patient), pl.exclude("patient")


def _each(cohort: Cohort, *summaries: pl.Expr) -> Array:
    named = (summary.name.suffix(f"-{index}") for index, summary in enumerate(summaries))
    rows = _by_patient(cohort)[0].group_by("patient", maintain_order=True).agg(named)
    return rows.drop("patient").cast(pl.Float64).to_numpy()


def means(cohort: Cohort) -> Array:
    return _each(cohort, pl.exclude("patient").mean())


def profile(cohort: Cohort) -> Array:
    """Each column's mean, SD, total change and mean step; then the length and the duration."""
    known = pl.exclude("patient").drop_nulls()
    change, step = known.last() - known.first(), known.diff().abs().mean()
    rows = _each(cohort, known.mean(), known.std(), change, step)
    return np.column_stack([rows, cohort.lengths, cohort.durations])


def outline(scores: Cohort) -> Array:
    """Each column's first, mean and last score, and the log length, without NaN."""
    known = pl.exclude("patient").drop_nulls()
    rows = _each(scores, known.first(), known.mean(), known.last())
    return np.column_stack([np.nan_to_num(rows), np.log(scores.lengths)])


def carried(cohort: Cohort) -> Array:
    """At each visit, each column's last known value."""
    rows, values = _by_patient(cohort)
    return rows.select(values.forward_fill().over("patient")).to_numpy()


def running_means(cohort: Cohort) -> Array:
    counts = cohort.running_sums(~np.isnan(cohort.visits))
    return cohort.running_sums(cohort.visits) / np.where(counts > 0, counts, np.nan)


def indicators(columns: Sequence[Column], scores: Array) -> Array:
    """Scores, and an indicator for each category, with 0 for a missing value."""
    parts = [
        values[:, None] == np.arange(len(column.levels))
        if isinstance(column, Categorical)
        else np.nan_to_num(values[:, None])
        for column, values in zip(columns, scores.T, strict=False)
    ]
    return np.hstack([np.empty((len(scores), 0)), *parts])


def persistence(cohort: Cohort) -> Array:
    """Each measure's correlation with its own value at the visit before."""
    later = np.flatnonzero(cohort.number > 1)
    pairs = np.hstack([cohort.visits[later, 1:], cohort.visits[later - 1, 1:]]).astype(np.float64)
    return pearson(pairs).diagonal(cohort.visits.shape[1] - 1)


def concatenate(cohorts: list[Cohort]) -> Cohort:
    parts = zip(*((c.static, c.visits, c.lengths, c.endings) for c in cohorts), strict=True)
    return Cohort(*map(np.concatenate, parts))
