"""The paper's two-stage search: many settings briefly, then the best with several seeds.

Every job works out the whole list of runs from the seed and trains its own part of it.
"""

from dataclasses import asdict, fields, replace

import numpy as np
import polars as pl

from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.effort import BUDGETS, STACK
from omoptwin.studies.labs.fitting import Candidate, Schedule
from omoptwin.studies.labs.recipes import Member, cohort_of, default_recipe
from omoptwin.tables import Tables

RANGES = {
    "rate": (2e-3, 2e-2),
    "decay": (0.02, 1.0),
    "adversarial_rate": (1e-5, 2e-4),
    "penalty_weight": (0.1, 10.0),
}
SETTINGS = [field.name for field in fields(Candidate)]
SHORT = 4
"""The wide stage trains for this many times fewer steps."""


def _candidates(run: Run) -> list[Candidate]:
    """The defaults, then settings drawn log-uniformly."""
    low, high = np.log(list(RANGES.values())).T
    shape = (BUDGETS[run.effort].candidates - 1, len(RANGES))
    drawn = np.exp(np.random.default_rng(run.seed).uniform(low, high, shape))
    table = pl.DataFrame(drawn, list(RANGES), orient="row").select(pl.all().round_sig_figs(2))
    return [Candidate(), *(Candidate(**setting) for setting in table.to_dicts())]


def _train(
    settings: Labs, training: Tables, run: Run, runs: list[Candidate], part: int, *, short: bool
) -> pl.DataFrame:
    """A row per run: its settings and its scores on validation series."""
    runs = runs[part * STACK : (part + 1) * STACK]
    conditions, recipe = Conditions.of(settings, training), default_recipe(training, run)
    cohort, full = cohort_of(training["series"], conditions), recipe.schedule
    brief = Schedule(full.likelihood_steps // SHORT, full.adversarial_steps // SHORT, full.batch, 2)
    recipe = replace(recipe, schedule=brief if short else replace(full, checkpoints=5), draws=0)
    seed = int(np.random.SeedSequence([run.seed, part, short]).generate_state(1)[0])
    _, history = recipe.train([Member(cohort, conditions, c) for c in runs], seed, run.device)
    distance = pl.col("frechet_mean") + pl.col("frechet_covariance")
    scores = history.group_by("member", maintain_order=True).agg(
        pl.min("likelihood_loss"), frechet=distance.filter(pl.col("phase") == "adversarial").mean()
    )
    return pl.DataFrame([asdict(c) for c in runs]).hstack(scores.drop("member"))


def ranked(runs: pl.DataFrame) -> list[Candidate]:
    """The settings, best first, by the sum of their ranks in the two scores' means over seeds.

    The Fréchet distance alone, as in the paper, is too noisy on a few hundred series.
    """
    before_penalty = pl.mean("likelihood_loss").over(list(RANGES))
    means = runs.with_columns(before_penalty).group_by(SETTINGS, maintain_order=True).mean()
    places = pl.col("likelihood_loss").rank() + pl.col("frechet").rank()
    best = means.sort(places, "likelihood_loss", maintain_order=True).select(SETTINGS)
    return [Candidate(*row) for row in best.rows()]


def wide(settings: Labs, training: Tables, run: Run, part: int) -> Tables:
    return {"wide": _train(settings, training, run, _candidates(run), part, short=True)}


def fine(settings: Labs, training: Tables, run: Run, part: int) -> Tables:
    budget = BUDGETS[run.effort]
    finalists = ranked(training["wide"])[: budget.finalists]
    both = [replace(finalist, penalty=kind) for finalist in finalists for kind in ("lp", "gp")]
    return {"fine": _train(settings, training, run, both * budget.seeds, part, short=False)}


def winner(settings: Labs, training: Tables) -> Candidate:
    return ranked(training["fine"].filter(penalty=settings.penalty))[0]
