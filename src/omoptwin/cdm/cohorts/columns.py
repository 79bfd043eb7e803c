"""A cohort's named columns: features, treatments, outcomes and the measures of visits."""

from collections.abc import Mapping, Sequence

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.cohorts.records import UNIT, Group, Unit, edges, in_window, qualifying
from omoptwin.config.cohort_events import Column, Feature, Outcome, Treatment, bounds

SEXES = {8532: "Female", 8507: "Male"}
UNKNOWN = (0, 8552)
"""No concept, and the concept for an unknown race."""

Batch = tuple[Group, pl.DataFrame]
"""A group of people and its rows."""


def _found(group: Group, rows: pl.DataFrame, place: str, column: Column) -> pl.LazyFrame:
    # A drug that is still being taken is a feature or a treatment, but no new outcome.
    ongoing = column.domain == "drug" and not isinstance(column, Outcome)
    return in_window(rows, group.records(place, column), column.window, ongoing)


def _usual_unit(batches: Sequence[Batch], place: str, column: Column) -> Unit | None:
    """A value's most frequent unit within its windows, so that later records have no say."""
    if column.value in (None, "count") or column.unit_concept_id is not None:
        return None
    counts = pl.concat(
        _found(group, rows, place, column).drop_nulls("value").group_by(UNIT).len().collect()
        for group, rows in batches
    )
    ranked = counts.group_by(UNIT).agg(pl.sum("len")).sort("len", *UNIT, descending=True)
    return ranked.select(UNIT).row(0) if ranked.height else (0, "")


def _summary(value: str | None) -> pl.Expr:
    """One number from a row's records; without `value`, the day of the first."""
    if value is None:
        return pl.min("day")
    if value == "count":
        return pl.n_unique("day")
    values = pl.col("value")
    if value in ("min", "max"):
        return values.min() if value == "min" else values.max()
    if value != "mean":
        moment = pl.col("moment")
        values = values.filter(moment == (moment.min() if value == "first" else moment.max()))
    # Sorted, because a sum's last digits depend on the order of its terms.
    return values.sort().mean()


def _of_person(group: Group, place: str, feature: Feature) -> pl.Expr:
    if feature.person == "sex":
        return pl.col("gender_concept_id").replace_strict(
            SEXES, default=None, return_dtype=pl.String
        )
    if feature.person:
        year = pl.col("index").cast(pl.Date).dt.year()
        return (pl.col("age") if feature.person == "age" else year).cast(pl.Int64)
    concept = pl.col("race_concept_id" if feature.race else "ethnicity_concept_id")
    named = concept.is_in(group.concepts(place).implode())
    return pl.when(named | ~concept.is_in(UNKNOWN)).then(named.cast(pl.Int64))


def _with_found(
    batch: Batch, place: str, column: Column, unit: Unit | None, flow: Attrition
) -> pl.DataFrame:
    """The rows with the summary of their records as `found`, which is null where there are none."""
    group, rows = batch
    if column.domain is None:
        return rows.with_columns(found=pl.lit(None, pl.Int32))
    records = qualifying(_found(group, rows, place, column), place, column, flow, unit)
    if column.value in ("first", "last"):
        seconds = pl.col("time").cast(pl.Int64).fill_null(0) // 10**9
        records = records.with_columns(moment=pl.col("day").cast(pl.Int64) * 86_400 + seconds)
    summaries = records.group_by("row").agg(found=_summary(column.value)).collect()
    return rows.join(summaries, on="row", how="left", maintain_order="left")


def _interpret(name: str, column: Column) -> dict[str, pl.Expr]:
    """What `found` means, given how long each row was followed. Not seen is not the same as no."""
    found, until = pl.col("found"), pl.col("followed_until")
    first, last = edges(column.window)
    follows = isinstance(column, Outcome | Treatment)
    seen_whole = (first <= last) & (last <= until) if follows else pl.lit(True)
    if column.value == "count":
        return {name: pl.when(seen_whole).then(found.fill_null(0)).cast(pl.Int64)}
    if column.value:
        return {name: found}
    last_seen = pl.min_horizontal(last, until)
    if isinstance(column, Outcome) and column.death:
        death = pl.col("death")
        found = pl.min_horizontal(found, pl.when(death.is_between(first, last_seen)).then(death))
    happened = found.is_not_null()
    if isinstance(column, Outcome) and column.time:
        origin = pl.col(bounds(column.window)[0].anchor)
        both = {name: happened, column.time: found.fill_null(last_seen) - origin}
        return {key: pl.when(first <= last_seen).then(v).cast(pl.Int64) for key, v in both.items()}
    return {name: pl.when(happened | seen_whole).then(happened).cast(pl.Int64)}


def named_columns(
    batches: Sequence[Batch], key: str, columns: Mapping[str, Column], flow: Attrition
) -> list[pl.Series]:
    """The columns under one key of the settings, for all the batches' rows in their order."""
    series = []
    for name, column in columns.items():
        place = f"{key}.{name}"
        if isinstance(column, Feature) and column.domain is None:
            parts = (rows.select(_of_person(g, place, column).alias(name)) for g, rows in batches)
        else:
            unit = _usual_unit(batches, place, column)
            outputs = [value.alias(output) for output, value in _interpret(name, column).items()]
            parts = (_with_found(b, place, column, unit, flow).select(outputs) for b in batches)
        made = pl.concat(parts).get_columns()
        flow.note(f"{place}: left empty", made[0].null_count())
        series += made
    return series
