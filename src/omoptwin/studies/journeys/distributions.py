"""The twins' values beside real ones: one column at a time, visit by visit, and looking ahead."""

import numpy as np
import polars as pl
from scipy.stats import ks_2samp

from omoptwin.arrays import Array
from omoptwin.metrics.bins import bin_of, centres, round_edges
from omoptwin.metrics.density import jensen_shannon
from omoptwin.metrics.headcounts import headcounts, people_apart
from omoptwin.metrics.prediction import Z
from omoptwin.nn.columns import Categorical, Column, as_number
from omoptwin.studies.journeys import checks
from omoptwin.studies.journeys.coding import Cohort
from omoptwin.studies.journeys.scoring import Scoring, people

BINS = 14
MOST_VISITS = 40
"""Curves by the visit's number stop here."""
LOOK_AHEAD = 7
NO_ENDING = "(not given)"


def ending_names(scoring: Scoring) -> list[str]:
    return [*scoring.coding.ending.levels, NO_ENDING]


def _edges(column: Column, values: Array) -> Array:
    if isinstance(column, Categorical):
        return np.arange(len(column.levels) + 1)
    return round_edges(values, BINS) if (~np.isnan(values)).any() else np.arange(2)


def _counts(bins: Array, patient: Array, size: int, model: str) -> tuple[Array, Array]:
    """Each bin's share, and the number of real patients in it."""
    distinct = headcounts(bins, patient, size)
    return np.bincount(bins, minlength=size) / max(len(bins), 1), distinct * (model == "real")


def describe(scoring: Scoring, model: str, cohort: Cohort) -> None:
    add, real = scoring.findings.add, model == "real"
    numbers, patient = cohort.number, cohort.patient
    for j, column in enumerate(scoring.coding.visit):
        values, name = cohort.visits[:, j], column.name
        known, edges = ~np.isnan(values), _edges(column, scoring.real.visits[:, j])
        shares, count = _counts(bin_of(values[known], edges), patient[known], len(edges) - 1, model)
        if isinstance(column, Categorical):
            add(
                "share",
                model,
                shares,
                subset=name,
                item=column.levels,
                people=count,
                partition=name,
            )
        else:
            add(
                "density",
                model,
                shares,
                subset=name,
                x=centres(edges),
                people=count,
                partition=name,
            )
            early = known & (numbers <= MOST_VISITS)
            count = np.bincount(numbers[early])
            visit = np.flatnonzero(count)
            means, squares = (
                np.bincount(numbers[early], values[early] ** k)[visit] / count[visit]
                for k in (1, 2)
            )
            margin = Z * np.sqrt((squares - means**2).clip(0) / count[visit]) if real else np.nan
            behind = [people_apart(values[numbers == k]) for k in visit] if real else 0
            band = {"low": means - margin, "high": means + margin, "people": behind}
            add("course", model, means, subset=name, x=visit, **band)
        if j and column.missing:
            add("missing", model, 1 - known.mean(), item=name, people=people(patient, known) * real)

    everyone, most = (
        np.arange(len(cohort.lengths)),
        min(scoring.fitted.gan.design.longest, MOST_VISITS),
    )
    shares, count = _counts(cohort.lengths.clip(max=most) - 1, everyone, most, model)
    add("length", model, shares, x=np.arange(1, most + 1), people=count, partition="lengths")
    if scoring.coding.ending.name:
        names = ending_names(scoring)
        shares, count = _counts(cohort.endings, everyone, len(names), model)
        seen = slice(len(names) - (not scoring.coding.ending.missing))
        # The number of drop-outs is published, so they are one whole and the rest another. Each
        # whole also gives away the size of the other.
        dropout = np.array(scoring.coding.dropout)
        other = np.where(dropout, count[~dropout].sum(), count[dropout].sum())
        count = np.where(other > 0, np.minimum(count, other), count)
        whole = np.where(dropout, "drop-outs", "other endings")[seen]
        add(
            "ending",
            model,
            shares[seen],
            subset=scoring.coding.ending.name,
            item=names[seen],
            people=count[seen],
            partition=whole,
        )
    if not real:
        distance = ks_2samp(scoring.real.lengths, cohort.lengths, method="asymp").statistic
        add("length_ks", model, distance)
        if model == "default":
            chance = 1.36 * (1 / len(scoring.real.lengths) + 1 / len(cohort.lengths)) ** 0.5
            scoring.findings.check(checks.LENGTHS, max(distance - chance, 0))


def look_ahead(scoring: Scoring) -> None:
    """The mean Jensen-Shannon distance over the measures, between visits simulated and real.

    `real` compares two halves of the patients, and `carried forward` the visit that was known.
    """
    real, measures = scoring.real, scoring.coding.measures
    rows = scoring.samples["default-forecasts"]["row"].to_numpy()
    remaining = (real.lengths[real.patient] - real.number)[rows]
    half = scoring.rng.random(len(real.lengths)) < 0.5
    edges = [
        _edges(column, values) for column, values in zip(measures, real.visits.T[1:], strict=True)
    ]

    def distance(a: Array, b: Array) -> float:
        return float(np.ma.masked_invalid(list(map(jensen_shannon, a.T, b.T, edges))).mean())

    for ahead in range(1, min(LOOK_AHEAD, remaining.max()) + 1):
        known = rows[remaining >= ahead]
        actual, side = real.visits[known + ahead, 1:], half[real.patient[known]]
        others = {"carried forward": (real.visits[known, 1:], side)}
        for model, table in scoring.tables("ahead").items():
            drawn = table.filter(pl.col("ahead") == ahead)
            values = drawn["values"].struct.unnest()
            numbers = np.column_stack(
                [as_number(column, values[column.name]) for column in measures]
            )
            others[model] = numbers, half[real.patient[drawn["row"].to_numpy()]]
        count = min(people(real.patient[known][mask]) for mask in (side, ~side))
        # Always one half against the other, so that every curve has the same sampling noise.
        for model, (numbers, own) in {"real": (actual, side), **others}.items():
            if count and own.any() and not own.all():
                both = distance(actual[side], numbers[~own]) + distance(actual[~side], numbers[own])
                scoring.findings.add("look_ahead", model, both / 2, x=ahead, people=count)
