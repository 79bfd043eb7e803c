"""Trains the settings that won the search and, with `compare`, the paper's model."""

import polars as pl

from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.fitting import Candidate
from omoptwin.studies.labs.recipes import Member, cohort_of, final_recipe, paper_recipe
from omoptwin.studies.labs.search import winner
from omoptwin.studies.steps import Trained
from omoptwin.tables import Tables


def train(settings: Labs, training: Tables, run: Run) -> Trained:
    conditions = Conditions.of(settings, training)
    cohort = cohort_of(training["series"], conditions)
    recipes = {"default": (final_recipe(training, run, conditions), winner(settings, training))}
    if run.compare:
        recipes["paper"] = paper_recipe(training, run), Candidate(penalty=settings.penalty)
    models, histories = {}, []
    for name, (recipe, candidate) in recipes.items():
        member = Member(cohort, conditions, candidate)
        (models[name],), history = recipe.train([member], run.seed, run.device)
        histories.append(history.with_columns(model=pl.lit(name)))
    mix = conditions.mix(training["series"])
    return Trained(
        models.pop("default"),
        others=models,
        history={"checkpoints": pl.concat(histories, how="vertical_relaxed")},
        private={"mix": mix} if conditions.names else {},
    )
