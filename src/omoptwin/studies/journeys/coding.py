"""Tidy visits as arrays and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from omoptwin.arrays import Array
from omoptwin.config.journeys import Journeys
from omoptwin.nn.columns import Categorical, Column, Continuous, as_number, fit_columns
from omoptwin.studies.journeys.scale import Scale
from omoptwin.studies.journeys.visits import PLACES, named

Coded = Annotated[Scale | Categorical, Field(discriminator="type")]
Clock = Literal["integer", "float", "date", "datetime"]


@dataclass(frozen=True)
class Cohort:
    """Journeys as numbers: a category is its code, and a missing value is NaN."""

    static: Array
    """A row per patient: the static columns, then the time of the first visit."""
    visits: Array
    """A row per visit, patient by patient: the gap since the last visit, then the measures."""
    lengths: Array
    endings: Array

    @property
    def first(self) -> Array:
        """The row of each patient's first visit."""
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @property
    def last(self) -> Array:
        return np.asarray(self.lengths.cumsum() - 1)

    @property
    def patient(self) -> Array:
        """Whose each visit is."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def number(self) -> Array:
        """Each visit's number, from 1."""
        return np.asarray(np.arange(len(self.visits)) - self.first.repeat(self.lengths) + 1)

    @property
    def durations(self) -> Array:
        """The time from each patient's first visit to their last."""
        return np.bincount(self.patient, np.nan_to_num(self.visits[:, 0]), len(self.lengths))

    def running_sums(self, values: Array) -> Array:
        """At each visit, the sum over the patient's visits so far. NaN adds nothing."""
        sums = np.nancumsum(values, 0, dtype=np.float64)
        before = sums - np.nan_to_num(values)
        return np.asarray(sums - before[self.first.repeat(self.lengths)])

    def take(self, patients: Array) -> Self:
        lengths = self.lengths[patients]
        shifts = self.first[patients] - (lengths.cumsum() - lengths)
        rows = np.arange(lengths.sum()) + shifts.repeat(lengths)
        return type(self)(self.static[patients], self.visits[rows], lengths, self.endings[patients])


def clock_of(time: pl.Series) -> Clock:
    if time.dtype.is_temporal():
        return "date" if time.dtype == pl.Date else "datetime"
    return "integer" if time.dtype.is_integer() else "float"


def ticks(time: pl.Series) -> Array:
    """Times as numbers: days for dates, and seconds for dates with a time of day."""
    number = time.dt.epoch("s") if time.dtype == pl.Datetime else time.to_physical()
    return number.cast(pl.Float64).to_numpy()


def _fit(frame: pl.DataFrame, types: Mapping[str, str]) -> list[Coded]:
    columns = fit_columns(frame, types)
    return [c if isinstance(c, Categorical) else Scale.fit(frame[c.name]) for c in columns]


def _score(column: Column, values: Array) -> Array:
    return column.encode(pl.Series(values)) if isinstance(column, Continuous) else values


def _decode(column: Column, scores: Array) -> pl.Series:
    if isinstance(column, Continuous):
        return column.decode(scores.astype(np.float64))
    return column.decode(np.nan_to_num(scores, nan=len(column.levels)).astype(np.int64))


class Coding(BaseModel):
    """The study's columns. `static` and `visit` are in the order of a `Cohort`'s."""

    id: str
    numbered: bool
    """Whether the ids are plain integers, which lose nothing by being read as numbers."""
    time: str
    clock: Clock
    static: list[Coded]
    visit: list[Coded]
    ending: Categorical
    """Its last code stands for an empty cell. Without a `dropout` setting that is the only one."""
    dropout: list[bool]
    """For each code of `ending`."""
    ongoing: list[bool]

    @classmethod
    def fit(cls, settings: Journeys, visits: pl.DataFrame) -> Self:
        patients = visits.unique(settings.id, keep="first", maintain_order=True)
        static_types = {k: v for k, v in settings.types.items() if k in settings.static}
        other_types = {k: v for k, v in settings.types.items() if k not in settings.static}
        start = pl.Series("first visit", ticks(patients[settings.time]))
        gaps = np.diff(ticks(visits[settings.time])).round(PLACES)
        later = ~visits[settings.id].is_first_distinct().to_numpy()[1:]
        ending = Categorical(name="", dtype="text", missing=True, levels=[])
        dropout: list[str] = []
        ongoing: list[str] = []
        if settings.dropout:
            ending = Categorical.fit(patients[settings.dropout.column])
            dropout, ongoing = settings.dropout.values, settings.dropout.ongoing

        def among(values: list[str]) -> list[bool]:
            return named(pl.Series([*ending.levels, None], dtype=pl.String), values).to_list()

        ids = patients[settings.id].cast(pl.String)
        return cls(
            id=settings.id,
            numbered=ids.cast(pl.Int64, strict=False).cast(pl.String).equals(ids),
            time=settings.time,
            clock=clock_of(visits[settings.time]),
            static=[
                *_fit(patients.select(settings.static), static_types),
                Scale.fit(start),
            ],
            visit=[
                Scale.fit(pl.Series("gap between visits", gaps[later])),
                *_fit(visits.select(settings.measures), other_types),
            ],
            ending=ending,
            dropout=among(dropout),
            ongoing=among(ongoing),
        )

    @property
    def measures(self) -> Sequence[Column]:
        return self.visit[1:]

    @property
    def given(self) -> Sequence[Column]:
        """The user's static columns."""
        return self.static[:-1]

    def refit(self, cohort: Cohort) -> Self:
        """With the scales of these patients alone. The categories stay, so that folds stack."""

        def again(column: Column, values: Array) -> Column:
            if isinstance(column, Categorical) or np.isnan(values).all():
                return column
            quantiles = Scale.fit(pl.Series(values)).quantiles
            return column.model_copy(update={"quantiles": quantiles})

        static = list(map(again, self.static, cohort.static.T))
        visit = list(map(again, self.visit, cohort.visits.T))
        return self.model_copy(update={"static": static, "visit": visit})

    def numbers(self, visits: pl.DataFrame) -> Cohort:
        """Each replicate is a patient of its own. An unknown category counts as missing."""
        keys = [name for name in (self.id, "replicate") if name in visits.columns]
        runs = visits.select(pl.struct(keys).rle_id()).to_series().to_numpy()
        first = np.flatnonzero(np.diff(runs.astype(np.int64), prepend=-1))
        patients, time = visits[first], ticks(visits[self.time])
        gaps = np.diff(time, prepend=np.nan).round(PLACES)
        gaps[first] = np.nan
        attended = ~np.isnan(time)
        static = [*(as_number(column, patients[column.name]) for column in self.given), time[first]]
        values = [gaps, *(as_number(column, visits[column.name]) for column in self.measures)]
        ending = patients.get_column(self.ending.name, default=pl.Series([None] * len(first)))
        return Cohort(
            np.column_stack(static),
            np.column_stack(values)[attended],
            np.bincount(runs[attended], minlength=len(first)),
            self.ending.encode(ending),
        )

    def scores(self, cohort: Cohort) -> Cohort:
        """With normal scores in place of continuous values: what the networks read and write."""
        static = np.column_stack(list(map(_score, self.static, cohort.static.T)))
        visits = np.column_stack(list(map(_score, self.visit, cohort.visits.T)))
        return replace(cohort, static=static.astype(np.float32), visits=visits.astype(np.float32))

    def patients(self, scores: Array) -> tuple[list[pl.Series], Array]:
        """From rows of static scores: the static columns, and the time of the first visit."""
        *given, start = map(_decode, self.static, scores.T)
        return given, start.to_numpy()

    def visits(self, scores: Cohort, since: Array) -> pl.DataFrame:
        """The times and measures. A patient's first gap, if there is one, counts from `since`."""
        gaps, *measures = map(_decode, self.visit, scores.visits.T)
        elapsed = scores.running_sums(gaps.to_numpy())
        return pl.DataFrame([self.times(since.repeat(scores.lengths) + elapsed), *measures])

    def times(self, numbers: Array) -> pl.Series:
        """The inverse of `ticks`."""
        time = pl.Series(self.time, numbers, nan_to_null=True)
        if self.clock == "float":
            return time.round(PLACES)
        whole = time.round().cast(pl.Int64)
        if self.clock == "datetime":
            return (whole * 1_000_000).cast(pl.Datetime("us"))
        return whole.cast(pl.Date) if self.clock == "date" else whole
