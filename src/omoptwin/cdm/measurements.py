"""Which measurements can enter a series: exact numbers, in one unit, during a visit."""

from collections.abc import Iterator, Sequence

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.counting import keep_all
from omoptwin.cdm.windows import STAY
from omoptwin.sources.cdm import Cdm

PERSON, VISIT = STAY
# Unmapped units are told apart by what the lab wrote, and failing that by the lab's concept.
UNIT = ["unit_concept_id", "unit_text", "unit_of"]
# The operator concepts <=, >=, < and >: such a value is a limit of the assay, not a result.
LIMITS = [4171754, 4171755, 4171756, 4172704]
# Labs drawn in the emergency room on the evening before an admission are filed under it.
GRACE_DAYS = 1


def read_measurements(
    cdm: Cdm, where: dict[str, list[int]], extra: Sequence[str] = ()
) -> Iterator[pl.DataFrame]:
    """Batches with the stay, concept, `day`, `value`, `exact`, the unit and `extra` columns."""
    required = [PERSON, "measurement_concept_id", "measurement_date", "value_as_number"]
    optional = [VISIT, "unit_concept_id", "unit_source_value", "operator_concept_id", *extra]
    unit = pl.col("unit_concept_id").fill_null(0)
    text = pl.when(unit == 0).then("unit_source_value").str.strip_chars().str.to_lowercase()
    unknown = (unit == 0) & (pl.col("unit_text") == "")
    for batch in cdm.batches("measurement", required, where=where, optional=optional):
        yield batch.with_columns(unit_text=text.fill_null("")).select(
            *STAY,
            "measurement_concept_id",
            "unit_source_value",
            "unit_text",
            *extra,
            day=pl.col("measurement_date").to_physical(),
            value="value_as_number",
            exact=~pl.col("operator_concept_id").is_in(LIMITS).fill_null(False),
            unit_concept_id=unit,
            unit_of=pl.when(unknown).then("measurement_concept_id").otherwise(0),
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
    """The measurements on a day that exactly one visit covers, with that visit."""
    covering = (
        unlinked.lazy()
        .select(PERSON, "day")
        .unique()
        .join(visits.lazy(), on=PERSON)
        .filter(pl.col("day").is_between("first", pl.coalesce("last", "first")))
        .collect()
        .unique([PERSON, "day"], keep="none")
    )
    linked = unlinked.drop(VISIT).join(covering.select(*STAY, "day"), on=[PERSON, "day"])
    return linked.select(unlinked.columns)


def in_visits(rows: pl.DataFrame, visits: pl.DataFrame, flow: Attrition) -> pl.DataFrame:
    """The measurements that belong to one of `visits`, each with its visit_occurrence_id."""
    # A visit that is listed twice must not double its measurements.
    visits = visits.group_by(STAY).agg(pl.min("first"), pl.max("last")).drop_nulls(STAY)
    unlinked = pl.col(VISIT).fill_null(0) == 0
    named = rows.join(visits, on=STAY)
    linked = _linked_by_date(rows.filter(unlinked).join(visits, on=STAY, how="anti"), visits)
    flow.remaining("In a visit of the wanted kinds", named.height + linked.height)
    flow.note("Without a visit id, and linked to the one visit on that date", linked.height)
    day = pl.col("day")
    outside = (day < pl.col("first") - GRACE_DAYS) | (day > pl.col("last") + GRACE_DAYS)
    kept = pl.concat([named.filter(~outside.fill_null(False)).select(rows.columns), linked])
    flow.remaining("Within a day of the visit's dates", kept.height)
    return kept


def in_unit(rows: pl.DataFrame, factors: pl.DataFrame, flow: Attrition) -> pl.DataFrame:
    """The usable measurements in the units of `factors`, converted."""
    rows = keep_all(flow, rows, usable()).join(factors, on=UNIT)
    flow.remaining("In the series' unit, or one with a declared factor", rows.height)
    flow.note("Converted from another unit", int((rows["factor"] != 1).sum()))
    flow.note("Without a unit concept", int((rows["unit_concept_id"] == 0).sum()))
    return rows.with_columns(pl.col("value") * pl.col("factor")).drop(*UNIT, "factor", "exact")
