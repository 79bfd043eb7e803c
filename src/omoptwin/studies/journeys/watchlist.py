"""The trial monitor's watch list: a row per patient, from their visits so far."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import torch

from omoptwin.arrays import Array
from omoptwin.nn.columns import Continuous, within_range
from omoptwin.nn.training import generator
from omoptwin.studies.journeys.coding import Coding, Cohort
from omoptwin.studies.journeys.forecast import BAND, deviation, outlooks, repeated, risks
from omoptwin.studies.journeys.models import Fitted
from omoptwin.studies.journeys.simulation import after_visits, before_visits

TWINS = 200
VISITS_AT_ONCE = 20_000


def unfamiliar(coding: Coding, visits: pl.DataFrame) -> pl.DataFrame:
    """For each static value and measure, whether training saw nothing like it; null if empty."""
    return pl.DataFrame(
        [
            (~within_range(column, values)).set(values.is_null(), None)
            for column in [*coding.given, *coding.measures]
            for values in [visits[column.name]]
        ]
    )


def groups(lengths: Array) -> Iterator[Array]:
    """Patients in groups of bounded size, those without a visit apart from the others."""
    for patients in (np.flatnonzero(lengths == 0), np.flatnonzero(lengths)):
        sizes = lengths[patients].clip(1).cumsum()
        cuts = np.flatnonzero(np.diff(sizes // VISITS_AT_ONCE)) + 1
        yield from filter(len, np.split(patients, cuts))


def _deviations(fitted: Fitted, scores: Cohort, rng: torch.Generator) -> Array:
    """Of each measure at the latest visit, from twins who knew only the visits before it."""
    found = np.full((len(scores.lengths), len(fitted.coding.measures)), np.nan)
    for patients in filter(
        len, (np.flatnonzero(m) for m in (scores.lengths == 1, scores.lengths > 1))
    ):
        own = scores.take(patients)
        if own.lengths[0] == 1:
            state = fitted.gan.begin(torch.from_numpy(own.static[None]))
        else:
            state = after_visits(fitted, own, own.last - 1, rng)
        latest = own.visits[own.last]
        for rows, copies in repeated(fitted, state, TWINS):
            draws = fitted.gan.advance(copies, rng)[0].numpy().reshape(-1, TWINS, latest.shape[1])
            for j, column in enumerate(fitted.coding.measures):
                found[patients[rows], j] = deviation(column, draws[..., j + 1], latest[rows, j + 1])
    return found


def _rows(fitted: Fitted, scores: Cohort, rng: torch.Generator) -> pl.DataFrame:
    coding, begun = fitted.coding, bool(scores.lengths[0])
    if begun:
        state = after_visits(fitted, scores, scores.last, rng)
    else:
        state = before_visits(fitted, scores.static, rng)[0]
    dropout, endings = np.array(coding.dropout), risks(fitted, state, finish=True)[:, 1:]
    summaries = [
        [outlook.dropout_within(fitted.horizon), *map(outlook.further_visits, (0.5, *BAND))]
        for _, outlook in outlooks(fitted, state, TWINS, rng, finish=True)
    ]
    within, *further = map(np.concatenate, zip(*summaries, strict=True))
    deviations = _deviations(fitted, scores, rng)
    furthest = np.nan_to_num(deviations, nan=-1).argmax(1)
    frame = pl.DataFrame(
        {
            "visits": scores.lengths,
            "dropout_risk": endings @ dropout,
            "dropout_risk_horizon": within,
            "likely_reason": coding.ending.decode(np.where(dropout, endings, -1).argmax(1)),
            "end_risk": endings.sum(1),
            **{
                f"last_visit{suffix}": scores.lengths + more
                for suffix, more in zip(("", "_low", "_high"), further, strict=True)
            },
            "deviation": deviations[np.arange(len(furthest)), furthest],
            "deviating_measure": pl.Series([c.name for c in coding.measures]).gather(furthest),
        }
    ).fill_nan(None)
    undefined = [] if begun else ["dropout_risk", "likely_reason", "end_risk"]
    if not dropout.any():
        undefined = list({*undefined, "dropout_risk", "dropout_risk_horizon", "likely_reason"})
    return frame.with_columns(
        *(frame[name].clear(frame.height) for name in undefined),
        pl.when(pl.col("deviation").is_not_null()).then("deviating_measure"),
    )


def watch_list(fitted: Fitted, visits: pl.DataFrame) -> pl.DataFrame:
    """In the order of the ids. The same visits always give the same list."""
    coding, rng = fitted.coding, generator(0)
    cohort = coding.numbers(visits)
    scores = coding.scores(cohort)
    parts = list(groups(scores.lengths))
    rows = pl.concat(_rows(fitted, scores.take(patients), rng) for patients in parts)
    odd = unfamiliar(coding, visits).select(odd=pl.any_horizontal(pl.all()).fill_null(False))
    patients = pl.DataFrame({"id": visits[coding.id], "odd": odd["odd"]})
    ids, strange = patients.group_by("id", maintain_order=True).agg(pl.col("odd").any())
    most_visits, longest, _ = fitted.gan.extent[0, 0].tolist()
    beyond = (cohort.lengths > most_visits) | (cohort.durations > longest)
    start = coding.static[-1]
    if isinstance(start, Continuous) and not fitted.gan.design.dated:
        first = cohort.static[:, -1]
        beyond |= (first < start.quantiles[0]) | (first > start.quantiles[-1])
    return pl.DataFrame(
        [
            ids.alias(coding.id),
            *rows[np.concatenate(parts).argsort()],
            (strange | pl.Series(beyond)).alias("outside_training"),
        ]
    )
