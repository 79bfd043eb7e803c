"""Twins as tables: new patients, whole journeys from static columns, and continued journeys."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import torch

from omoptwin.arrays import Array
from omoptwin.studies.journeys.coding import Cohort, ticks
from omoptwin.studies.journeys.models import Fitted, pack_all
from omoptwin.studies.journeys.network import State
from omoptwin.studies.journeys.rollout import Drawn, roll, select

JOURNEYS_AT_ONCE = 12_000
VALUES_AT_ONCE = 20_000_000
"""The journeys of a batch, times the most values that each may have."""


def batch_size(fitted: Fitted) -> int:
    design = fitted.gan.design
    return min(VALUES_AT_ONCE // (design.longest * len(design.visit)), JOURNEYS_AT_ONCE)


def new_patients(fitted: Fitted, ids: Array, rng: torch.Generator) -> pl.DataFrame:
    """Generated static columns, for patients who have had no visit yet."""
    coding = fitted.coding
    static = fitted.gan.draw_static(torch.empty(1, len(ids), 0), rng)[0].numpy()
    patients = pl.DataFrame([pl.Series(coding.id, ids), *coding.patients(static)[0]])
    return without_visits(fitted, patients)


def without_visits(fitted: Fitted, patients: pl.DataFrame) -> pl.DataFrame:
    """One row per patient, with an empty time and empty measures."""
    coding = fitted.coding
    none = coding.visits(as_cohort(np.empty((0, len(coding.visit))), np.empty(0, int)), np.empty(0))
    return patients.with_columns(none.clear(patients.height))


def as_cohort(visits: Array, lengths: Array) -> Cohort:
    return Cohort(np.empty((len(lengths), 0)), visits, lengths, np.zeros_like(lengths))


def drawn_visits(drawn: Drawn) -> Cohort:
    lengths = drawn.lengths[0].numpy()
    happened = np.arange(drawn.visits.shape[2]) < lengths[:, None]
    cohort = as_cohort(drawn.visits[0].numpy()[happened], lengths)
    return replace(cohort, endings=drawn.endings[0].numpy())


def after_visits(fitted: Fitted, scores: Cohort, rows: Array, rng: torch.Generator) -> State:
    """The state after each of these `rows` of the visits. Every patient has had a visit."""
    batch, places = pack_all(scores)
    return select(fitted.gan.read(batch, rng), places[rows])


def before_visits(fitted: Fitted, static: Array, rng: torch.Generator) -> tuple[State, Array]:
    """The state before the first visit, and a draw of that visit's time."""
    complete = fitted.gan.draw_static(torch.from_numpy(static[None, :, :-1]), rng)
    start = fitted.coding.patients(complete[0].numpy())[1]
    return fitted.gan.begin(complete), start


def twins(
    fitted: Fitted, visits: pl.DataFrame, replicates: int, rng: torch.Generator, *, finish: bool
) -> Iterator[pl.DataFrame]:
    """Each patient's own visits, then simulated ones. With `finish`, no ending is `ongoing`."""
    coding = fitted.coding
    scores = coding.scores(coding.numbers(visits))
    # Rows of the table, of which a patient without visits has one.
    rows = as_cohort(np.arange(visits.height), scores.lengths.clip(1))
    last, times = rows.last, ticks(visits[coding.time])
    barred = torch.tensor(coding.ongoing) if finish else None
    measures = [column.name for column in coding.measures]
    own = visits.select(coding.time, *measures, simulated=False)
    total, size = len(last) * replicates, batch_size(fitted)
    for start in range(0, total, size):
        patient, replicate = np.divmod(np.arange(start, min(start + size, total)), replicates)
        part, local = scores.take(np.arange(patient[0], patient[-1] + 1)), patient - patient[0]
        begun = part.lengths[local] > 0
        history = rows.take(patient[begun])
        pieces = [
            own[history.visits].with_columns(replicate=np.flatnonzero(begun)[history.patient])
        ]
        endings = np.zeros(len(patient), np.int64)
        for journeys in filter(len, (np.flatnonzero(begun), np.flatnonzero(~begun))):
            if begun[journeys[0]]:
                seen = part.take(np.flatnonzero(part.lengths))
                state = after_visits(fitted, seen, part.last[local[journeys]], rng)
                since = times[last[patient[journeys]]]
            else:
                state, since = before_visits(fitted, part.static[local[journeys]], rng)
            new = drawn_visits(roll(fitted.gan, state, rng, barred))
            endings[journeys] = new.endings
            drawn = coding.visits(new, since)
            pieces.append(drawn.with_columns(simulated=True, replicate=journeys[new.patient]))
        # Until here `replicate` holds each journey's place in the batch.
        table = pl.concat(pieces, how="vertical_relaxed").sort("replicate", maintain_order=True)
        place = table["replicate"].to_numpy()
        who = visits.select(coding.id, *(c.name for c in coding.given))[last[patient[place]]]
        ending = [coding.ending.decode(endings[place])] if coding.ending.name else []
        yield pl.DataFrame(
            [
                who[coding.id],
                pl.Series("replicate", replicate[place] + 1),
                table[coding.time],
                *who.drop(coding.id),
                *table.select(measures),
                *ending,
                table["simulated"],
            ]
        )


def population(
    fitted: Fitted, n: int, replicates: int, rng: torch.Generator, *, finish: bool
) -> Iterator[pl.DataFrame]:
    """Fully generated patients, numbered from 1."""
    size = batch_size(fitted)
    for start in range(0, n, size):
        patients = new_patients(fitted, np.arange(start, min(start + size, n)) + 1, rng)
        yield from twins(fitted, patients, replicates, rng, finish=finish)
