"""Draws series with the training cohort's own mix of conditions."""

from omoptwin.arrays import in_turn
from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.nn.training import generator
from omoptwin.studies.labs.effort import BUDGETS
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables


def sample(settings: Labs, prepared: Prepared, trained: Trained, run: Run) -> Tables:
    series, samples = prepared.training["series"], {}
    count = max(series.height, BUDGETS[run.effort].draws)
    for name, stored in {"synthetic": trained.model, **trained.others}.items():
        model = SeriesModel.load(stored)
        mix = model.conditions.blurred(model.conditions.mix(series), run.seed)
        rows = in_turn(mix.height, count, run.seed)
        samples[name] = model.simulate(mix, rows, generator(run.seed))
    return samples
