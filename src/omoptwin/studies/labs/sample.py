"""Draws series with the training cohort's own mix of conditions."""

from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.metrics.fidelity import in_turn
from omoptwin.nn.training import generator
from omoptwin.studies.labs.effort import BUDGETS
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables


def sample(settings: Labs, prepared: Prepared, trained: Trained, run: Run) -> Tables:
    series, samples = prepared.training["series"], {}
    rows = in_turn(series.height, max(series.height, BUDGETS[run.effort].draws), run.seed)
    for name, stored in {"synthetic": trained.model, **trained.others}.items():
        model = SeriesModel.load(stored)
        samples[name] = model.simulate(model.conditions.mix(series), rows, generator(run.seed))
    return samples
