"""Twins of the trial and of the target, and what each refit expects of each arm."""

import numpy as np
import polars as pl
import torch

from omoptwin.arrays import Array, subsample
from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.nn.store import Model
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.studies.trials.cohorts import Drawer, cohorts
from omoptwin.studies.trials.estimand import Estimand, bootstrap_weights
from omoptwin.studies.trials.paper import PaperSimulator
from omoptwin.studies.trials.simulator import Simulator
from omoptwin.tables import Tables

FEWEST_ROWS, MOST_ROWS = 5000, 10_000
"""Of a population, to average over. A small one is repeated, to average what is generated."""


def sample(settings: Trials, prepared: Prepared, trained: Trained, run: Run) -> Tables:
    torch.set_num_threads(1)
    simulator, trial = Simulator(trained.model), prepared.training["patients"]
    estimand = Estimand(simulator.design, simulator.design.read(trial), settings.horizon)
    target, others = prepared.context.get("completed"), trained.others
    populations = ["trial", *["target"] * (target is not None)]

    def twins(source: Drawer, population: str) -> pl.DataFrame:
        rng, given = np.random.default_rng([run.seed, len(population)]), None
        if population == "target":
            given = target
        size = (trial if given is None else given).height
        drawn = pl.concat(cohorts(source, size, settings.twins, rng, given))
        # What was filled in stays out of the twins.
        for own in [] if given is None else prepared.context["target"]:
            known = pl.Series(np.tile(own.is_not_null().to_numpy(), settings.twins))
            drawn = drawn.with_columns(pl.when(known).then(drawn[own.name]).alias(own.name))
        return drawn.with_columns(population=pl.lit(population))

    def expected(name: str, model: Model, refits: Model, population: str) -> pl.DataFrame:
        patients = target if population == "target" and target is not None else trial
        summary = standardise(
            Simulator(model), refits, patients, estimand.grid, run.seed, own=patients is trial
        )
        arms = pl.Series("arms", summary)
        return pl.DataFrame(arms).with_columns(model=pl.lit(name), population=pl.lit(population))

    tables = {"synthetic": _stack([twins(simulator, name) for name in populations])}
    summaries = [expected("default", trained.model, others["refits"], p) for p in populations]
    folds = []
    for name, model in others.items():
        kind, _, which = name.partition("-")
        if kind == "fold":
            rng = np.random.default_rng([run.seed, 1, int(which)])
            drawn = pl.concat(cohorts(Simulator(model), min(trial.height, MOST_ROWS), 1, rng))
            folds.append(drawn.with_columns(replicate=int(which)))
        elif kind == "varied":
            summaries.append(expected(which, model, others[f"refits-{which}"], populations[-1]))
    if published := [name for name in populations if f"paper-{name}" in others]:
        tables["paper"] = _stack(
            [twins(PaperSimulator(others[f"paper-{name}"]), name) for name in published]
        )
    return tables | {"expected": pl.concat(summaries), "folds": _stack(folds)}


def standardise(
    simulator: Simulator,
    refits: Model,
    patients: pl.DataFrame,
    grid: Array,
    seed: int,
    *,
    own: bool = False,
) -> Array:
    """Each refit's summary of each arm in a bootstrap of the patients. `own`: the trial's."""
    rng = np.random.default_rng([seed, 2])
    rows = subsample(np.arange(patients.height), MOST_ROWS, rng)
    weights = bootstrap_weights(len(refits.tensors["outcome.baseline"]) - 1, len(rows), rng)
    copies = 1 if patients.width >= len(simulator.columns) else -(-FEWEST_ROWS // len(rows))
    given = patients[np.tile(rows, copies)]
    return simulator.expected(given, refits, np.tile(weights, copies), grid, rng, as_they_are=own)


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="vertical_relaxed")
