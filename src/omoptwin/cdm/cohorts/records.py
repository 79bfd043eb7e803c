"""Finds the records that a part of the settings names, in each row's window.

A *row* is an entry or a repeated visit. It has a number (`row`), a `person_id`, and the days that
windows are counted from: `index`, `start` and `end`. Nothing is seen after its `followed_until`.
"""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.counting import note_all
from omoptwin.cdm.extract import scan
from omoptwin.config.cohort_events import Records, bounds
from omoptwin.errors import InputError

BELOW, ABOVE = (4171756, 4171754), (4172704, 4171755)
"""The operators < and <=, and > and >=: the true value lies beyond the one recorded."""
UNIT = ("unit", "unit_text")
Unit = tuple[int, str]
"""A unit concept. Where that is 0, what the lab wrote still tells units apart."""


@dataclass(frozen=True)
class Group:
    """The extract's tables, for as many people as fit in memory."""

    extract: Path
    buckets: range

    def table(self, name: str) -> pl.LazyFrame:
        return scan(self.extract, name, self.buckets)

    def records(self, place: str, part: Records) -> pl.LazyFrame:
        """The records of the concepts that are named at `place` in the settings."""
        return _of_set(self.extract, place, part, self.buckets)

    def concepts(self, place: str) -> pl.Series:
        return _concepts(self.extract, place)


def _concepts(extract: Path, place: str) -> pl.Series:
    return scan(extract, "concept_sets").filter(place=place).collect()["concept_id"]


def _of_set(extract: Path, place: str, part: Records, buckets: range | None) -> pl.LazyFrame:
    if place == "entry":
        return scan(extract, "entry", buckets)
    assert part.domain is not None
    named = pl.col("concept_id").is_in(_concepts(extract, place).implode())
    return scan(extract, part.domain, buckets).filter(named)


def check_threshold(extract: Path, place: str, part: Records) -> None:
    """A threshold means nothing until its unit is known, and the most frequent may not be it."""
    if part.has_threshold and part.unit_concept_id is None:
        valued = _of_set(extract, place, part, None).drop_nulls("value")
        units = valued.select(UNIT).unique().collect()["unit"].sort()
        if len(units) > 1:
            listed = ", ".join(map(str, units.unique(maintain_order=True)))
            raise InputError(
                f"The cohort's {place} has a threshold, but its values come in several units "
                f"(concepts {listed}; 0 is none). Set 'unit_concept_id' to the threshold's unit, "
                "and give 'unit_factors' for the others."
            )


def edges(window: tuple[str, str]) -> tuple[pl.Expr, pl.Expr]:
    """Each row's first and last day of a window."""
    first, last = (pl.col(day.anchor) + day.offset for day in bounds(window))
    return first, last


def in_window(
    rows: pl.DataFrame, records: pl.LazyFrame, window: tuple[str, str], ongoing: bool
) -> pl.LazyFrame:
    """Each row's records. With `ongoing`, also those that began earlier and last into it."""
    first, last = edges(window)
    spans = rows.lazy().select(
        "row", "person_id", first=first, last=pl.min_horizontal(last, "followed_until")
    )
    return (
        spans.filter(pl.col("first") <= pl.col("last"))
        .join(records, on="person_id")
        .filter(
            pl.col("day") <= pl.col("last"), pl.col("end" if ongoing else "day") >= pl.col("first")
        )
    )


def _in_unit(
    records: pl.LazyFrame, name: str, part: Records, usual: Unit | None, flow: Attrition
) -> pl.LazyFrame:
    unit, text = map(pl.col, UNIT)
    factor: pl.Expr
    if usual:
        target, text_of_target = usual
        factor = pl.when(unit == target, text == text_of_target).then(1.0)
    elif part.unit_concept_id is not None:
        target = part.unit_concept_id
        factors = part.unit_factors | {target: 1.0}
        factor = unit.replace_strict(factors, default=None, return_dtype=pl.Float64)
    else:
        return records
    records = records.drop_nulls("value").with_columns(factor=factor)
    kept = pl.col("factor").is_not_null()
    own = f"in unit {target}" if target else "with no unit concept"
    notes = {
        f"{name}: values {own}": kept & (unit == target),
        f"{name}: values converted": kept & (unit != target),
        f"{name}: values in other units, left out": ~kept,
        f"{name}: limits (< or >) taken as values": kept & pl.col("operator").is_in(BELOW + ABOVE),
    }
    note_all(flow, records.select("factor", "unit", "operator").collect(), notes)
    return records.filter(kept).with_columns(pl.col("value") * pl.col("factor"))


def qualifying(
    records: pl.LazyFrame, name: str, part: Records, flow: Attrition, usual: Unit | None = None
) -> pl.LazyFrame:
    """The records that meet the part's thresholds, in its unit or else in the `usual` one."""
    records = _in_unit(records, name, part, usual, flow)
    value, operator = pl.col("value"), pl.col("operator")
    if part.at_least is not None:
        records = records.filter(value >= part.at_least, ~operator.is_in(BELOW))
    if part.at_most is not None:
        records = records.filter(value <= part.at_most, ~operator.is_in(ABOVE))
    return records
