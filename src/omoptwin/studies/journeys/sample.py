"""New patients from the final model, and twins and forecasts of patients whom a model never saw.

Tables: `synthetic`; `real`, the patients who are scored, with their fold; and for each model
`MODEL-twins` (from each real patient's static columns), `MODEL-new` (generated training sets, one
per fold) and, where the model forecasts, `MODEL-risks`, `MODEL-forecasts` and `MODEL-ahead`. The
last three refer to the visits of `real` by `row`.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
import torch

from omoptwin.arrays import Array
from omoptwin.config.base import Effort, Run
from omoptwin.config.journeys import Journeys
from omoptwin.nn.stack import restore
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator, progress
from omoptwin.splits import folds, position
from omoptwin.studies.journeys.coding import Coding, Cohort
from omoptwin.studies.journeys.forecast import next_value, outlooks, risks, weighted_quantile
from omoptwin.studies.journeys.models import ARCHITECTURE, FOLDS, Fitted, pack_all
from omoptwin.studies.journeys.network import State
from omoptwin.studies.journeys.rollout import roll, select
from omoptwin.studies.journeys.simulation import (
    after_visits,
    drawn_visits,
    population,
    twins,
    without_visits,
)
from omoptwin.studies.journeys.timegan import TimeGan
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables


class Budget(NamedTuple):
    scored: int
    """Real visits."""
    journeys: int
    """Twins from static columns alone."""
    prefixes: int
    """Visits that are forecast from."""
    twins: int
    """Of each of those."""


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(4_000, 600, 300, 40),
    "standard": Budget(25_000, 4_000, 2_500, 100),
    "full": Budget(200_000, 40_000, 10_000, 1_000),
}
MOST_SYNTHETIC = 100_000


def _first_by_hash(ids: pl.Series, lengths: Array, visits: int, seed: int) -> Array:
    """Whether each patient is in a random set with about this many visits."""
    # Another seed than the folds', or the set would be one fold.
    order = position(ids, seed + 1).argsort()
    return np.asarray((lengths[order].cumsum() - lengths[order] < visits)[order.argsort()])


def sample(settings: Journeys, prepared: Prepared, trained: Trained, run: Run) -> Tables:
    visits, rng = prepared.training["visits"], generator(run.seed)
    ids, lengths = visits.group_by(settings.id, maintain_order=True).agg(
        pl.len().alias("replicate")
    )
    count = min(len(ids), MOST_SYNTHETIC)
    synthetic = pl.concat(population(Fitted.load(trained.model), count, 1, rng, finish=True))
    scored = _first_by_hash(ids, lengths.to_numpy(), BUDGETS[run.effort].scored, run.seed)
    real = visits.filter(scored.repeat(lengths.to_numpy()))
    return {"synthetic": synthetic, "real": real} | out_of_fold(real, trained.others, run)


def out_of_fold(real: pl.DataFrame, models: dict[str, Model], run: Run) -> Tables:
    _, journeys, prefixes, count = BUDGETS[run.effort]
    parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
    keys, rng = sorted(models), generator(run.seed)
    for index in progress("Drawing twins", len(keys)):
        model, (name, fold) = models[keys[index]], keys[index].split("-")
        coding = Coding.model_validate(model.description["coding"])
        cohort = coding.numbers(real)
        patients = real.select(coding.id, *(c.name for c in coding.given))[cohort.first]
        held = folds(patients[coding.id], run.seed, FOLDS) == int(fold)
        if not held.any():
            continue
        replicates = max(journeys // len(held), 1)
        size = min(int((~held).sum()), journeys // FOLDS)
        if name == "timegan":
            donors = cohort.take(np.flatnonzero(~held))
            own, others = (patients.filter(mask) for mask in (held, ~held))
            tables = {
                "twins": _timegan(model, coding, own, donors, replicates, rng),
                "new": _timegan(model, coding, others.head(size), donors, 1, rng),
            }
        else:
            fitted = Fitted.load(model)
            unseen = without_visits(fitted, patients.filter(held))
            chosen = _first_by_hash(patients[coding.id], cohort.lengths, prefixes, run.seed)
            scores = coding.scores(cohort.take(np.flatnonzero(held)))
            rows = np.flatnonzero(held[cohort.patient])
            tables = {
                "twins": pl.concat(twins(fitted, unseen, replicates, rng, finish=False)),
                "new": pl.concat(population(fitted, size, 1, rng, finish=False)),
                **_prefixes(fitted, scores, rows, chosen[cohort.patient[rows]], count, rng),
            }
        for table, frame in tables.items():
            if table == "new":
                # A generated set's replicate is the fold that its model did not see, from 1.
                frame = frame.with_columns(replicate=pl.lit(int(fold) + 1, pl.Int64))
            parts[f"{name}-{table}"].append(frame)
    return {key: pl.concat(frames) for key, frames in parts.items()}


def _prefixes(
    fitted: Fitted, scores: Cohort, rows: Array, chosen: Array, count: int, rng: torch.Generator
) -> Tables:
    """From the state after every visit. Only the `chosen` visits are simulated onwards."""
    state = after_visits(fitted, scores, np.arange(len(rows)), rng)
    endings = risks(fitted, state, finish=True)[:, 1:]
    tables = {"risks": pl.DataFrame({"row": rows, "endings": endings})}
    if not chosen.any():
        return tables
    visits = np.flatnonzero(chosen)
    state = select(state, torch.from_numpy(visits))
    forecasts = pl.concat(_forecasts(fitted, state, scores, visits, count, rng))
    onward = drawn_visits(roll(fitted.gan, state, rng))
    values = fitted.coding.visits(onward, np.zeros(len(visits))).drop(fitted.coding.time)
    return tables | {
        "forecasts": forecasts.with_columns(row=rows[visits]),
        "ahead": pl.DataFrame(
            {
                "row": rows[visits][onward.patient],
                "ahead": onward.number,
                "values": values.to_struct(),
            }
        ),
    }


def _forecasts(
    fitted: Fitted, state: State, scores: Cohort, visits: Array, count: int, rng: torch.Generator
) -> Iterable[pl.DataFrame]:
    known = scores.number[visits]
    # After a last visit this is another patient's row, which the scoring leaves out.
    following = scores.visits[(visits + 1) % len(scores.visits)]
    for rows, outlook in outlooks(fitted, state, count, rng, finish=False):
        totals = known[rows, None] + outlook.more
        summary = {
            "last_visit": known[rows] + outlook.further_visits(0.5),
            "low": known[rows] + outlook.further_visits(0.05),
            "high": known[rows] + outlook.further_visits(0.95),
            # The paper's point, and the one that minimises the percentage error.
            "mean": (totals * outlook.chance).sum(1),
            "optimal": weighted_quantile(totals, outlook.chance / totals, 0.5),
            "horizon": outlook.dropout_within(fitted.horizon),
        }
        measures = [
            next_value(column, outlook.next_visit[..., j], following[rows, j]).to_struct(str(j))
            for j, column in enumerate(fitted.coding.measures, 1)
        ]
        yield pl.DataFrame(summary).with_columns(measures)


@torch.no_grad()
def _timegan(
    model: Model,
    coding: Coding,
    patients: pl.DataFrame,
    donors: Cohort,
    replicates: int,
    rng: torch.Generator,
) -> pl.DataFrame:
    """It ignores the static columns. Random training patients lend length, start and ending."""
    described = model.description
    gan = TimeGan(ARCHITECTURE.validate_python(described["design"]), 1, rng, described["layers"])
    restore(gan, model.tensors)
    count = patients.height * replicates
    lent = donors.take(torch.randint(len(donors.lengths), (count,), generator=rng).numpy())
    batch, places = pack_all(coding.scores(lent))
    outputs = gan.decoder(batch, gan.generate(batch, rng)[1])
    values = gan.visit.read_out(outputs.mT, rng)[0, places].numpy()
    values[lent.first, 0] = np.nan
    drawn = Cohort(lent.static, values, lent.lengths, lent.endings)
    patient, replicate = np.divmod(lent.patient, replicates)
    ending = [coding.ending.decode(lent.endings[lent.patient])] if coding.ending.name else []
    visits = coding.visits(drawn, lent.static[:, -1])
    return patients[patient].with_columns(*visits, *ending, replicate=replicate + 1)
