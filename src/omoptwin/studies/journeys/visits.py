"""A user's table as tidy visits: one row per patient and time, in order.

Every table of visits in this study has that form. A patient's static values and ending repeat on
each row, and a patient who has had no visit yet has one row without a time.
"""

from collections.abc import Sequence

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.config.journeys import Dropout
from omoptwin.errors import InputError
from omoptwin.nn.columns import keys_of, level_keys
from omoptwin.sources.table import numbers

MAX_VISITS = 500
PLACES = 8


def as_time(column: pl.Series, origin: str) -> pl.Series:
    """Dates and whole numbers as they are, times to the second, and anything else as a number."""
    if column.dtype == pl.Datetime:
        return column.dt.replace_time_zone(None).dt.cast_time_unit("us").dt.truncate("1s")
    if column.dtype == pl.Date:
        return column
    # Rounded, so that two times which differ at all differ by a gap that survives rounding.
    return (
        column.cast(pl.Int64)
        if column.dtype.is_integer()
        else numbers(column, origin).round(PLACES)
    )


def named(endings: pl.Series, values: Sequence[str]) -> pl.Series:
    """Whether each ending is among a setting's values, where "" names an empty cell."""
    return level_keys(endings).fill_null("").is_in(keys_of(values))


def _settle(rows: pl.DataFrame, id: str, time: str, dropout: Dropout, flow: Attrition) -> pl.Series:
    """One ending for the rows of a patient and time: drop-out, else completion, else `ongoing`."""
    endings = rows[dropout.column]
    finality = named(endings, dropout.values).cast(int) - named(endings, dropout.ongoing).cast(int)
    given = rows.select(id=id, time=time, ending=endings, finality=finality)
    ending, visit = pl.col("ending"), ("id", "time")
    final = ending.sort_by(ending.is_not_null(), "finality", ending).last().over(visit)
    settled = given.select(final).to_series().alias(dropout.column)
    if overruled := int((level_keys(endings) != level_keys(settled)).sum()):
        flow.note(f"'{dropout.column}' gives way to another ending at the same time", overruled)
    return settled


def tidy(
    rows: pl.DataFrame,
    id: str,
    time: str,
    *,
    static: Sequence[str],
    dropout: Dropout | None,
    flow: Attrition,
    origin: str,
) -> pl.DataFrame:
    """The result does not depend on the order of `rows`. Columns keep their order."""
    rows = rows.fill_nan(None).sort(id, time, nulls_last=True)
    ending = [dropout.column] if dropout else []
    if rows.select(id, time).is_duplicated().any():
        if dropout:
            rows = rows.with_columns(_settle(rows, id, time, dropout, flow))
        # The lower median is a value that was seen, of any type.
        known = pl.all().drop_nulls().sort()
        middle = known.slice((known.len().cast(pl.Int64) - 1).clip(0) // 2, 1).first()
        rows = rows.group_by(id, time, maintain_order=True).agg(middle).select(rows.columns)
    flow.remaining("After merging rows of one patient and time, by the median", rows.height)

    if (rows[id].rle().struct.field("len") > MAX_VISITS).any():
        raise InputError(
            f"{origin} has a patient with more than {MAX_VISITS} visits, which is the limit. "
            "Check the 'id' setting, or summarise the rows by week or month."
        )
    # Only those who stay can have a value filled in later, so a gap would foretell drop-out.
    later = rows.select(pl.col(time) > pl.col(time).min().over(id)).to_series()
    for name in static:
        marks = rows.select(id=id, given=pl.col(name).is_not_null(), later=later)
        at_first = (pl.col("given") & ~pl.col("later")).any().over("id")
        too_late = marks.select(pl.col("given") & pl.col("later") & ~at_first)["given"].fill_null(
            False
        )
        if count := int(too_late.sum()):
            flow.note(f"'{name}' is given only after the first visit, and is not used", count)
            rows = rows.with_columns(pl.when(~too_late).then(name).alias(name))
    for name in [*static, *ending]:
        known = pl.col(name).drop_nulls()
        kept, which = (known.last(), "last") if name in ending else (known.first(), "first")
        if changed := rows.select((pl.col(name) != kept.over(id)).sum()).item():
            flow.note(f"'{name}' differs from the patient's {which} value, which is used", changed)
        rows = rows.with_columns(kept.over(id))
    return rows
