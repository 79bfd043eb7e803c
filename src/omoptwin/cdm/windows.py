"""From the values of stays to series: daily means, and each stay's earliest window.

A stay is a person_id and a visit_occurrence_id, of any type. Values come with `stay`, which
numbers the stays in that order, and with `day`, a whole number.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from omoptwin.attrition import Attrition, combine
from omoptwin.config.labs import Series
from omoptwin.splits import position
from omoptwin.tables import Tables

STAY = ["person_id", "visit_occurrence_id"]
ENOUGH = {
    "irregular": "With values on enough days",
    "regular": "With values on enough consecutive days",
    "each": "With enough values",
}
Rows = NDArray[np.int64]


def _firsts(changes: pl.Series) -> Rows:
    """The rows at which a run begins, given whether each row differs from the one before."""
    return changes.fill_null(True).arg_true().to_numpy().astype(np.int64)


@dataclass
class Points:
    """The values that a series can be made of, by stay and time."""

    rows: pl.DataFrame
    """The stay, `day`, `value`, and `raw`: one of the recorded values behind `value`."""
    consecutive: bool = False
    """Whether a series must have a value on each of its days."""

    @cached_property
    def runs(self) -> pl.DataFrame:
        """Each stretch that a series may span: its stay's number, first row and length."""
        new_stay = pl.col("stay") != pl.col("stay").shift()
        breaks = new_stay | (pl.col("day").diff() != 1) if self.consecutive else new_stay
        marked = self.rows.select("stay", breaks=breaks)
        firsts = _firsts(marked["breaks"])
        lengths = np.diff(firsts, append=self.rows.height)
        return pl.DataFrame({"stay": marked["stay"][firsts], "first": firsts, "length": lengths})

    def longest(self) -> pl.DataFrame:
        """How many `stays` could give a series of at most each `length`."""
        return self.runs.group_by("stay").agg(pl.max("length")).group_by("length").len("stays")

    def series(self, length: int) -> pl.DataFrame:
        """Each stay's earliest window: the stay, `values`, `days` and the first `raw` value."""
        enough = self.runs.filter(pl.col("length") >= length)
        firsts = enough.filter(pl.col("stay").is_first_distinct())["first"].to_numpy()
        window = self.rows.select(values="value", days="day")[
            (firsts[:, None] + np.arange(length)).ravel()
        ]
        lists = [
            column.reshape((len(firsts), length)).cast(pl.List(column.dtype)) for column in window
        ]
        return self.rows.select(*STAY, "raw")[firsts].with_columns(lists)


def daily_means(values: pl.DataFrame) -> pl.DataFrame:
    """The mean of each stay's days. Two sorts of packed integers beat one of three columns."""
    day, value = values["day"].to_numpy().astype(np.int64), values["value"].to_numpy()
    day -= day.min(initial=0)
    key = values["stay"].to_numpy().astype(np.int64) * (day.max(initial=0) + 1) + day
    by_day = np.argsort(key)
    begins = np.diff(key[by_day], prepend=-1) != 0
    # Adding a day's values in their own order makes the mean independent of the rows' order.
    value = value[by_day]
    by_value = np.argsort(value)
    places = np.sort(begins.cumsum()[by_value] << 32 | np.arange(len(value))) & (2**32 - 1)
    value, firsts = value[by_value][places], np.flatnonzero(begins)
    means = np.add.reduceat(value, firsts) / np.diff(firsts, append=len(value))
    days = values.select("stay", *STAY, "day")[by_day[firsts]]
    return days.with_columns(value=means, raw=value[firsts])


def each_value(values: pl.DataFrame, order: list[str]) -> pl.DataFrame:
    """The values in time order. Ties are shuffled: sorting them by value would plant a trend."""
    bits = pl.Series(values["value"].to_numpy().view(np.int64))
    ordered = values.with_columns(tie=position(bits, seed=0)).sort("stay", "day", *order, "tie")
    return ordered.select("stay", *STAY, "day", "value", raw="value")


def numbered(values: pl.DataFrame) -> pl.DataFrame:
    return values.with_columns(stay=pl.struct(STAY).rank("dense"))


def sample(values: pl.DataFrame, settings: Series, order: list[str], flow: Attrition) -> Tables:
    """The tables `series`, `regular`, `lengths` and `attrition`, from stays' values.

    `order` names the columns that order a day's values. `day` is null where days are unknown.
    """
    daily = daily_means(values.drop_nulls("day"))
    points = {"irregular": Points(daily), "regular": Points(daily, consecutive=True)}
    if settings.sampling == "each":
        points["each"] = Points(each_value(values, order))
        tied = values.select(pl.struct("stay", "day", order[0]).is_duplicated().sum()).item()
        flow.note("At the same time as another value, so in a guessed order", tied)
    lengths = {
        name: kind.longest().with_columns(sampling=pl.lit(name)) for name, kind in points.items()
    }
    series = points[settings.sampling].series(settings.length)
    stays = Attrition("series")
    stays.remaining("Visits with a value", int(lengths[settings.sampling]["stays"].sum()))
    stays.remaining(ENOUGH[settings.sampling], series.height)
    return {
        "series": series,
        "regular": points["regular"].series(settings.length).select(*STAY, "values"),
        "lengths": pl.concat(lengths.values()).sort("sampling", "length"),
        "attrition": combine([flow.frame(), stays.frame()]),
    }
