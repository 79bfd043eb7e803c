"""Repeated visits, and how each person's run of them ended."""

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.cohorts.records import Group, edges, in_window, qualifying
from omoptwin.config.cohorts import Visits


def find_visits(
    group: Group, entries: pl.DataFrame, visits: Visits, flow: Attrition
) -> pl.DataFrame:
    """A row for each visit, with its own date as `index`, its `day` since entry, and `ending`."""
    found = in_window(entries, group.records("visits", visits), visits.window, ongoing=False)
    days = qualifying(found, "visits", visits, flow).select("row", date="day").unique().collect()
    rows = entries.join(days, on="row").sort("row", "date")
    flow.remaining("Days with a visit, in the window and under observation", rows.height)

    date, (opens, closes) = pl.col("date"), edges(visits.window)
    gap = date - date.shift().over("row").fill_null(opens)
    rows = rows.with_columns(away=gap > visits.dropout_after)
    rows = flow.keep(rows, "Before any drop-out", pl.col("away").cum_sum().over("row") == 0)
    complete = pl.lit(False)
    if visits.complete_after:
        within = pl.int_range(pl.len()).over("row") < visits.complete_after
        rows = flow.keep(rows, "Not after completion", within)
        complete = pl.len().over("row") == visits.complete_after

    # Whatever comes first ends the journey. Only someone who could have come, and was observed
    # for the whole gap, has dropped out.
    due = date.max().over("row") + visits.dropout_after
    until = pl.col("followed_until")
    ending = (
        pl.when(complete)
        .then(pl.lit("completed"))
        .when(pl.col("death") <= pl.min_horizontal(due, closes, until))
        .then(pl.lit("death"))
        .when(due <= pl.min_horizontal(closes, until))
        .then(pl.lit("dropout"))
        .when(closes <= until)
        .then(pl.lit("completed"))
        .otherwise(pl.lit("censored"))
    )
    return (
        rows.with_columns(ending=ending, day=(date - pl.col("index")).cast(pl.Int64), index=date)
        .drop("row")
        .with_row_index("row")
    )
