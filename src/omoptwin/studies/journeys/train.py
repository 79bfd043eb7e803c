"""Trains a model for each fold and one on all patients, in one stacked pass."""

from dataclasses import replace

import numpy as np
import polars as pl
import torch

from omoptwin.config.base import Run
from omoptwin.config.journeys import Journeys
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.splits import folds
from omoptwin.studies.journeys.coding import Coding
from omoptwin.studies.journeys.fitting import Recipe, Trainer
from omoptwin.studies.journeys.models import FOLDS, adapt, architecture_of, store_of, to_model
from omoptwin.studies.journeys.network import ClinicalGan
from omoptwin.studies.journeys.recipes import PAPER, TIMEGAN, default_recipe
from omoptwin.studies.journeys.timegan import TimeGan, fit_timegan
from omoptwin.studies.steps import Trained
from omoptwin.tables import Tables


class Folds:
    """The data of a stack of models: `held_out` has each one's fold, or None for no fold."""

    def __init__(
        self, settings: Journeys, visits: pl.DataFrame, run: Run, held_out: list[int | None]
    ) -> None:
        self.horizon, self.run = settings.horizon, run
        coding = Coding.fit(settings, visits)
        self.cohort = coding.numbers(visits)
        fold = folds(visits[settings.id].gather(self.cohort.first), run.seed, FOLDS)
        rows = [np.flatnonzero(fold != held) for held in held_out]
        self.codings = [coding.refit(self.cohort.take(own)) for own in rows]
        device = generator(run.seed, run.device).device
        self.store = store_of([own.scores(self.cohort) for own in self.codings], device)
        self.rows = [torch.from_numpy(own).to(device) for own in rows]

    def clinicalgan(self, recipe: Recipe, name: str) -> list[Model]:
        rng = generator(self.run.seed, self.run.device)
        design = architecture_of(
            self.codings[0], self.cohort, recipe.width, likelihood=recipe.likelihood
        )
        gan = ClinicalGan(design, len(self.rows), rng)
        adapt(gan, self.codings, self.cohort, self.store, self.rows)
        Trainer(gan, recipe, self.store, self.rows, rng).run(f"Training {name}")
        return [to_model(gan, *own, horizon=self.horizon) for own in enumerate(self.codings)]

    def timegan(self, layers: int, steps: int, rate: float) -> list[Model]:
        rng = generator(self.run.seed, self.run.device)
        design = architecture_of(self.codings[0], self.cohort, 24, likelihood=False)
        gan = TimeGan(design, len(self.rows), rng, layers)
        adapt(gan, self.codings, self.cohort, self.store, self.rows)
        fit_timegan(gan, self.store, self.rows, rng, steps, rate)
        return [to_model(gan, *own, layers=layers) for own in enumerate(self.codings)]


def train(settings: Journeys, training: Tables, run: Run) -> Trained:
    visits = training["visits"]
    stack = Folds(settings, visits, run, [*range(FOLDS), None])
    *by_fold, model = stack.clinicalgan(
        default_recipe(len(stack.cohort.lengths), run.effort), "default"
    )
    stacks = {"default": by_fold}
    if run.compare:
        stack, paper = Folds(settings, visits, run, [*range(FOLDS)]), PAPER[run.effort]
        for name, recipe in (("paper", paper), ("no_auxiliary", replace(paper, auxiliary=0))):
            stacks[name] = stack.clinicalgan(recipe, name)
        stacks["timegan"] = stack.timegan(*TIMEGAN[run.effort])
    others = {f"{name}-{fold}": own for name in stacks for fold, own in enumerate(stacks[name])}
    return Trained(model, others)
