"""Which measurements can enter a series: exact numbers, in one unit, during a visit."""

from collections.abc import Iterator, Sequence

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.counting import keep_all, note_all
from omoptwin.cdm.windows import STAY
from omoptwin.sources.cdm import Cdm

PERSON, VISIT = STAY
LABELS = ["measurement_concept_id", "unit_concept_id", "unit_source_value"]
# The operator concepts <=, >=, < and >: such a value is a limit of the assay, not a result.
LIMITS = [4171754, 4171755, 4171756, 4172704]
# Labs drawn in the emergency room on the evening before an admission are filed under it.
GRACE_DAYS = 1


def _unit_keys(batch: pl.DataFrame) -> pl.Expr:
    """A number that values share only if they may be pooled: the unit's concept, where known.

    Unmapped units are told apart by what the lab wrote, and failing that by the lab's concept.
    Their numbers are negative, which no concept's is.
    """
    unit = pl.col("unit_concept_id")
    if 0 not in batch["unit_concept_id"]:
        return unit
    wording = unit_wording(pl.when(unit == 0).then("unit_source_value"))
    label = pl.struct(wording, pl.when(wording == "").then("measurement_concept_id"))
    return pl.when(unit == 0).then(-1 - (label.hash() // 4).cast(pl.Int64)).otherwise(unit)


def unit_wording(written: pl.Expr) -> pl.Expr:
    return written.str.strip_chars().str.to_lowercase().fill_null("")


def read_measurements(
    cdm: Cdm, where: dict[str, list[int]], extra: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """Batches with the stay, `day`, `value`, `exact`, `unit`, the LABELS and `extra` columns."""
    required = [PERSON, "measurement_concept_id", "measurement_date", "value_as_number"]
    optional = [VISIT, "unit_concept_id", "unit_source_value", "operator_concept_id", *extra]
    for batch in cdm.batches("measurement", required, where=where, optional=optional):
        batch = batch.with_columns(pl.col("unit_concept_id").fill_null(0))
        yield batch.select(
            *STAY,
            *LABELS,
            *extra,
            day=pl.col("measurement_date").to_physical(),
            value="value_as_number",
            exact=~pl.col("operator_concept_id").is_in(LIMITS).fill_null(False),
            unit=_unit_keys(batch),
        )


def read_visits(cdm: Cdm, where: dict[str, list[int]]) -> Iterator[pl.DataFrame]:
    """Batches with the stay, and the days `first` and `last`."""
    columns = [*STAY, "visit_start_date"]
    for batch in cdm.batches("visit_occurrence", columns, where=where, optional=["visit_end_date"]):
        yield batch.select(
            *STAY,
            first=pl.col("visit_start_date").to_physical(),
            last=pl.col("visit_end_date").to_physical(),
        )


def usable() -> dict[str, pl.Expr]:
    """The conditions for a measurement to count as a result, by their attrition steps."""
    return {
        "With a person and a date": pl.col(PERSON).is_not_null() & pl.col("day").is_not_null(),
        "With a number": pl.col("value").is_finite(),
        "Not a limit (< or >)": pl.col("exact"),
    }


def _linked_by_date(unlinked: pl.DataFrame, visits: pl.DataFrame) -> pl.DataFrame:
    """The measurements on a day that exactly one visit covers, joined to that visit."""
    covering = (
        unlinked.lazy()
        .select(PERSON, "day")
        .unique()
        .join(visits.lazy(), on=PERSON)
        .filter(pl.col("day").is_between("first", pl.coalesce("last", "first")))
        .collect()
        .unique([PERSON, "day"], keep="none")
    )
    return unlinked.drop(VISIT).join(covering, on=[PERSON, "day"])


def in_visits(rows: pl.DataFrame, visits: pl.DataFrame, flow: Attrition) -> pl.DataFrame:
    """The measurements that belong to one of `visits`, each with its visit and `stay` number."""
    # A visit that is listed twice must not double its measurements.
    visits = visits.drop_nulls(STAY).group_by(STAY).agg(pl.min("first"), pl.max("last"))
    visits = visits.sort(STAY).with_row_index("stay")
    named = rows.join(visits, on=STAY)
    unlinked = rows.filter(pl.col(VISIT).fill_null(0) == 0).join(visits, on=STAY, how="anti")
    linked = _linked_by_date(unlinked, visits).select(named.columns)
    flow.remaining("In a visit of the wanted kinds", named.height + linked.height)
    flow.note("Without a visit id, and linked to the one visit on that date", linked.height)
    day = pl.col("day")
    outside = (day < pl.col("first") - GRACE_DAYS) | (day > pl.col("last") + GRACE_DAYS)
    within = {"Within a day of the visit's dates": ~outside.fill_null(False)}
    return keep_all(flow, pl.concat([named, linked]), within).drop("first", "last")


def in_unit(rows: pl.DataFrame, factors: pl.DataFrame, flow: Attrition) -> pl.DataFrame:
    """The usable measurements in the units of `factors`, converted."""
    known = pl.col("unit").is_in(factors["unit"].implode())
    steps = usable() | {"In the series' unit, or one with a declared factor": known}
    rows = keep_all(flow, rows, steps)
    others = dict(factors.filter(pl.col("factor") != 1).iter_rows())
    notes = {
        "Converted from another unit": pl.col("unit").is_in(list(others)),
        "Without a unit concept": pl.col("unit") < 0,
    }
    note_all(flow, rows, notes)
    if others:
        rows = rows.with_columns(
            pl.col("value") * pl.col("unit").replace_strict(others, default=1.0)
        )
    return rows.drop("unit", "exact")
