"""Exposure vectors: the drugs or classes that accompany each series, and what follows a start."""

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.special import stdtrit

from omoptwin.tables import Tables

LEVELS = ("rxnorm", "atc3", "atc4", "atc5")


def available_levels(tables: Tables) -> list[str]:
    """The levels at which the site's vocabulary places any of its drugs."""
    found = set(tables["drug_concepts"]["level"]) if "drug_concepts" in tables else set()
    return [level for level in LEVELS if level in found]


def exposures(series: pl.DataFrame, concepts: pl.DataFrame, level: str) -> pl.DataFrame:
    """Each series' (`row`) concept_ids at a level, with the day that the first era began.

    A class is present when any of its members is.
    """
    members = concepts.filter(level=level).select("member_id", "concept_id")
    column = "drugs" if level == "rxnorm" else "classes"
    return (
        series.lazy()
        .select(column)
        .with_row_index("row")
        .explode(column)
        .unnest(column)
        .join(members.lazy(), on="member_id")
        .group_by("row", "concept_id")
        .agg(pl.min("start"))
        .collect()
    )


def as_lists(exposed: pl.DataFrame, rows: int) -> pl.Series:
    """The sorted concept_ids of each of `rows` series."""
    ordered = exposed.select("row", "concept_id").sort(pl.all())
    offsets = np.searchsorted(ordered["row"].to_numpy(), np.arange(rows + 1))
    return pl.Series(pa.LargeListArray.from_arrays(offsets, ordered["concept_id"].to_arrow()))


def within_patient_changes(series: pl.DataFrame, exposed: pl.DataFrame) -> pl.DataFrame:
    """For each concept, the mean change in the lab from before its start to after, with 95% limits.

    The day of the start is left out: its value may be the reason for the drug or its result.
    Each person gives one change, however many series they have.
    """
    value, day, start = pl.col("values"), pl.col("days"), pl.col("start")
    change = value.filter(day > start).mean() - value.filter(day < start).mean()
    by_person = (
        exposed.join(series.select("person_id", "values", "days").with_row_index("row"), on="row")
        .filter(start.is_between(day.list.first(), day.list.last(), closed="none"))
        .sort("concept_id", "row")
        .explode("values", "days")
        .group_by("concept_id", "person_id", "row", maintain_order=True)
        .agg(change=change)
        .group_by("concept_id", "person_id", maintain_order=True)
        .agg(pl.mean("change"))
    )
    # Each list is reduced whole, so that the number of threads cannot change the last digits.
    changes = pl.col("change").list
    summary = (
        by_person.group_by("concept_id", maintain_order=True)
        .agg("change")
        .select(
            "concept_id", people=changes.len().cast(pl.Int64), mean=changes.mean(), sd=changes.std()
        )
    )
    quantile = pl.Series(stdtrit(summary["people"].to_numpy() - 1, 0.975))
    margin = (pl.col("sd") * quantile / pl.col("people").sqrt()).fill_nan(None)
    return summary.with_columns(low=pl.col("mean") - margin, high=pl.col("mean") + margin).drop(
        "sd"
    )
