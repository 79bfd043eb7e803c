"""A trained `journeys` study: simulates journeys and makes the watch list."""

import logging
from collections.abc import Iterator
from functools import cached_property

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.errors import INPUT, InputError
from omoptwin.nn.columns import Continuous, text_columns
from omoptwin.nn.training import generator
from omoptwin.sources.table import numbers, pick
from omoptwin.studies.journeys.models import Fitted
from omoptwin.studies.journeys.simulation import population, twins, without_visits
from omoptwin.studies.journeys.visits import as_time, tidy
from omoptwin.studies.journeys.watchlist import unfamiliar, watch_list
from omoptwin.studies.twin import USUAL_N, Request, Twin

log = logging.getLogger(__name__)

FEWEST_TO_REFUSE = 10
"""With this many values of a column, most of them being unfamiliar is a mistake and not chance."""


class JourneysTwin(Twin):
    OPTIONS = frozenset({"input", "n", "replicates"})

    @cached_property
    def fitted(self) -> Fitted:
        return Fitted.load(self.model)

    def text_columns(self) -> list[str]:
        coding = self.fitted.coding
        return text_columns([*coding.given, *coding.measures]) + [coding.id] * (not coding.numbered)

    def draw(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        replicates, rng = request.replicates or 1, generator(seed)
        if request.input is None:
            return population(self.fitted, request.n or USUAL_N, replicates, rng, finish=True)
        if request.n is not None:
            raise InputError("'n' counts new patients. With an input, use 'replicates'.")
        return twins(self.fitted, self._visits(request.input), replicates, rng, finish=True)

    def predict(self, input: pl.DataFrame) -> pl.DataFrame:
        return watch_list(self.fitted, self._visits(input))

    def _visits(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The input as tidy visits. A column that says how journeys ended is never read."""
        coding, flow = self.fitted.coding, Attrition("Input")
        static, measures = (
            [c.name for c in columns] for columns in (coding.given, coding.measures)
        )
        if rows.is_empty():
            raise InputError(f"{INPUT} has no rows.")
        present = {name.strip().casefold() for name in rows.columns}
        if not any(name.casefold() in present for name in [coding.time, *measures]):
            if coding.id.casefold() not in present:
                rows = rows.with_columns(pl.int_range(1, pl.len() + 1).alias(coding.id))
            rows = without_visits(self.fitted, pick(rows, [coding.id, *static], INPUT))
        rows = self._typed(pick(rows, [coding.id, coding.time, *static, *measures], INPUT))
        if rows[coding.id].has_nulls():
            raise InputError(f"{INPUT} has rows without '{coding.id}'. Fill it in or remove them.")
        untimed, measured = pl.col(coding.time).is_null(), pl.col(measures).is_not_null()
        if rows.select((untimed & pl.any_horizontal(measured)).any()).item():
            raise InputError(
                f"{INPUT} has measures without a '{coding.time}'. Fill it in or remove those rows."
            )
        visits = tidy(
            rows, coding.id, coding.time, static=static, dropout=None, flow=flow, origin=INPUT
        )
        if merged := rows.height - visits.height:
            log.warning("%d rows repeat a patient and time; each visit's median is used", merged)
        for step, count in flow.frame().filter(kind="note").select("step", "count").rows():
            log.warning("In %d rows, %s", count, step)
        visits = visits.filter(~untimed | ~pl.col(coding.id).is_duplicated())
        for marks in unfamiliar(coding, visits):
            count, known = int(marks.sum()), marks.count()
            if known >= FEWEST_TO_REFUSE and count > known / 2 and self._varied(visits, marks):
                raise InputError(
                    f"{INPUT}: most values of '{marks.name}' are unlike any in the training data. "
                    "Check its unit or the spelling of its categories, or train without it."
                )
            if count:
                log.warning("%d values of '%s' are unlike any in training", count, marks.name)
        return visits

    def _varied(self, visits: pl.DataFrame, marks: pl.Series) -> bool:
        """One unusual patient with many visits is no mistake."""
        return visits[self.fitted.coding.id].filter(marks).n_unique() > 2

    def _typed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With the training data's types, wherever that changes no value."""
        coding = self.fitted.coding
        usual = without_visits(self.fitted, rows.select(coding.id).clear()).schema
        empty = [name for name in usual if name != coding.id and rows[name].is_null().all()]
        rows = rows.with_columns(pl.lit(None, usual[name]).alias(name) for name in empty)
        time, clock = as_time(rows[coding.time], INPUT), usual[coding.time]
        if time.dtype.is_temporal() != clock.is_temporal():
            kind = "dates" if clock.is_temporal() else "numbers"
            raise InputError(f"{INPUT}: '{coding.time}' must hold {kind}, as it did in training.")
        columns = [time if coding.clock == "integer" else time.cast(clock)]
        for column in [*coding.given, *coding.measures]:
            if isinstance(column, Continuous):
                values = numbers(rows[column.name], INPUT)
                whole = column.dtype == "integer" and (values % 1 == 0).all()
                columns.append(values.cast(pl.Int64) if whole else values)
        return rows.with_columns(columns)
