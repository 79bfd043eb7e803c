"""Trains the default model with its folds and refits and, when asked, the comparisons."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import torch

from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.nn.columns import Column, fit_columns
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.steps import Trained
from omoptwin.studies.trials.default import fit_default
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.paper import fit_paper
from omoptwin.studies.trials.recipes import DEFAULT, PAPER
from omoptwin.tables import Tables

BATCHES, EPOCHS, PERCENTS = (32, 128, 512), (5, 20, 100), (10, 25, 50, 100)
FEWEST = 10
"""A share of the trial is tried when it leaves each arm this many patients and events."""


def train(settings: Trials, training: Tables, run: Run) -> Trained:
    torch.set_num_threads(1)
    design, frame, recipe = Design.of(training), training["patients"], DEFAULT[run.effort]
    columns = fit_columns(frame.select(design.covariates), settings.types)
    fitted = fit_default(design, columns, frame, recipe, generator(run.seed, run.device))
    others = {"refits": fitted.refits} | {f"fold-{k}": fold for k, fold in enumerate(fitted.folds)}
    if run.compare:
        # The paper trains one model for the trial itself and another for a target.
        for population, given in (("trial", []), ("target", design.conditioned)):
            rng, published = generator(run.seed, run.device), PAPER[run.effort]
            others[f"paper-{population}"] = fit_paper(design, columns, frame, given, published, rng)
    if run.effort == "full":
        others |= dict(_variations(design, columns, frame, run))
    history = {
        "folds": fitted.fold.to_frame(),
        "modifiers": pl.DataFrame(list(fitted.modifies.items()), ["name", "chance"], orient="row"),
    }
    return Trained(fitted.model, others, history)


def _variations(
    design: Design, columns: list[Column], frame: pl.DataFrame, run: Run
) -> Iterator[tuple[str, Model]]:
    """The paper's sensitivity analysis, of sample size, batch size and epochs."""
    usual, seen = DEFAULT["standard"], design.read(frame)
    order = np.random.default_rng(run.seed).permutation(frame.height)
    tried = {f"batch-{size}": (order, replace(usual, batch=size)) for size in BATCHES}
    for epochs in EPOCHS:
        steps = -(-epochs * min(frame.height, 5000) // usual.batch)
        tried[f"epochs-{epochs}"] = order, replace(usual, steps=steps)
    for percent in PERCENTS:
        rows = order[: frame.height * percent // 100]
        if design.information(seen.among(rows)).min() >= FEWEST:
            tried[f"percent-{percent}"] = rows, usual
    for name, (rows, recipe) in tried.items():
        part = frame[np.sort(rows)]
        if any(part[column.name].is_null().all() for column in columns):
            continue
        own = [type(column).fit(part[column.name]) for column in columns]
        fitted = fit_default(design, own, part, recipe, generator(run.seed, run.device))
        yield f"varied-{name}", fitted.model
        yield f"refits-{name}", fitted.refits
