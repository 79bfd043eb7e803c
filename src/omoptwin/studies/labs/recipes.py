"""The two models, `default` and `paper`: their settings, and how each is trained."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from omoptwin.config.base import Run
from omoptwin.nn.stack import weights
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.labs.calibrate import calibrate
from omoptwin.studies.labs.conditions import Conditions, matrix
from omoptwin.studies.labs.effort import BUDGETS
from omoptwin.studies.labs.fitting import HISTORY, Candidate, Cohort, Schedule, Trainer
from omoptwin.studies.labs.model import stored
from omoptwin.studies.labs.network import Architecture
from omoptwin.studies.labs.scale import NormalScores, Scale, Standardised
from omoptwin.tables import Tables

USUAL_SERIES = 2000


@dataclass(frozen=True)
class Member:
    """One model of a stack."""

    cohort: Cohort
    conditions: Conditions
    candidate: Candidate


def cohort_of(series: pl.DataFrame, conditions: Conditions) -> Cohort:
    held = (series["split"] == "validation").to_numpy()
    return Cohort(matrix(series), conditions.encode(series), held)


@dataclass(frozen=True)
class Recipe:
    shape: Architecture
    scale: Scale
    schedule: Schedule
    draws: int
    """For the calibration; 0 leaves it out."""

    def train(
        self, members: Sequence[Member], seed: int, device: str
    ) -> tuple[list[Model], pl.DataFrame]:
        """The members' models, and the table of their checkpoints."""
        rng, cohorts = generator(seed, device), [member.cohort for member in members]
        trainer = Trainer(cohorts, [m.candidate for m in members], self.shape, self.scale, rng)
        network = trainer.fit(self.schedule)
        if self.draws:
            calibrate(network, cohorts, self.scale, self.draws, rng)
        models = [
            stored(weights(network, [index]), self.shape, self.scale, member.conditions)
            for index, member in enumerate(members)
        ]
        return models, pl.DataFrame(trainer.history, HISTORY, orient="row").fill_nan(None)


def default_recipe(training: Tables, run: Run) -> Recipe:
    budget, values = BUDGETS[run.effort], matrix(training["series"])
    # More series reward more steps, though less than in proportion.
    steps = int(budget.likelihood_steps * min(max(len(values) / USUAL_SERIES, 1) ** 0.25, 3))
    bounds = training["scale"].row(0, named=True)
    # One decimal more than the analyser's is enough for daily means.
    rounded = values.round(bounds["decimals"] + 1).clip(bounds["low"], bounds["high"])
    return Recipe(
        Architecture(width=32, noise=None, norm=False),
        NormalScores.fit(rounded),
        Schedule(steps, budget.adversarial_steps, batch=64, checkpoints=10),
        budget.draws,
    )


def final_recipe(training: Tables, run: Run, conditions: Conditions) -> Recipe:
    """For the model that users keep. Each condition is calibrated on its own share of the draws,
    and with too few their chance would show in a small difference."""
    recipe = default_recipe(training, run)
    return replace(recipe, draws=recipe.draws * (4 if conditions.names else 1))


def paper_recipe(training: Tables, run: Run) -> Recipe:
    return Recipe(
        Architecture(width=128, noise=32, norm=True),
        Standardised.fit(matrix(training["series"])),
        Schedule(0, BUDGETS[run.effort].paper_steps, batch=256, checkpoints=20),
        draws=0,
    )
