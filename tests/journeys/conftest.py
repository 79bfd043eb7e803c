from functools import cache
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit

from omoptwin.attrition import combine
from omoptwin.config.base import Run
from omoptwin.config.journeys import Journeys
from omoptwin.studies.journeys.prepare import prepare
from omoptwin.studies.journeys.sample import sample
from omoptwin.studies.journeys.train import train
from omoptwin.studies.journeys.twin import JourneysTwin
from omoptwin.studies.steps import Dataset

torch.set_num_threads(1)
QUICK = Run(effort="quick", device="cpu")
PROTOCOL = 6
SETTINGS = {
    "kind": "journeys",
    "data": "visits.csv",
    "id": "id",
    "time": "day",
    "static": ["age", "arm"],
    "measures": ["marker", "score", "grade"],
    "dropout": {"column": "status", "values": ["toxicity", "withdrew"]},
}


def toxicity(marker):
    return expit(-2.8 + 1.2 * np.log(marker))


def trial(n, seed, patients=None):
    """Six visits at most. A high marker drives out for toxicity; anyone may withdraw."""
    rng = np.random.default_rng(seed)
    if patients is None:
        ages, arms = rng.normal(60, 10, n).round(1), rng.choice(["drug", "placebo"], n)
        patients = pl.DataFrame({"id": np.arange(n) * 2**45 - 2**53, "age": ages, "arm": arms})
    level = 0.05 * (patients["age"].to_numpy() - 60) + (patients["arm"] == "drug").to_numpy() - 0.5
    level, day = level + rng.normal(0, 0.5, n), np.zeros(n, int)
    status, rows = np.full(n, "completed", object), []
    for visit in range(1, PROTOCOL + 1):
        marker = np.exp(level + rng.normal(0, 0.3, n)).round(2).clip(0.01)
        score = (50 - 8 * level + rng.normal(0, 4, n)).round()
        measures = {
            "day": day,
            "marker": marker,
            "score": pl.Series(np.where(rng.random(n) < 0.15, np.nan, score)).fill_nan(None),
            "grade": np.where(level + rng.normal(0, 0.4, n) > 0.3, "severe", "mild"),
        }
        here = status == "completed"
        rows.append(patients.with_columns(**measures).filter(here))
        chance, leaves = rng.random(n), here & (visit < PROTOCOL)
        status[leaves & (chance < toxicity(marker) + 0.04)] = "withdrew"
        status[leaves & (chance < toxicity(marker))] = "toxicity"
        level, day = level + rng.normal(0.05, 0.15, n), day + rng.integers(20, 41, n)
    endings = patients.select("id", status=pl.Series(list(status)))
    return pl.concat(rows).join(endings, on="id").sort("id", "day").cast({"score": pl.Int64})


def prepared(rows, run=QUICK, **changes):
    settings = Journeys.model_validate(SETTINGS | changes)
    return settings, prepare(settings, {"data": Dataset(rows, combine([]), "visits.csv")}, run)


def study(rows, run=QUICK, **changes):
    settings, ready = prepared(rows, run, **changes)
    trained = train(settings, ready.training, run)
    return SimpleNamespace(
        rows=rows,
        settings=settings,
        prepared=ready,
        trained=trained,
        run=run,
        twin=JourneysTwin(trained.model, {}),
        samples=cache(lambda: sample(settings, ready, trained, run)),
    )


@pytest.fixture(scope="session")
def kit():
    return SimpleNamespace(
        trial=trial, prepared=prepared, study=study, toxicity=toxicity, SETTINGS=SETTINGS
    )


@pytest.fixture(scope="session")
def fitted():
    """A quick study of the simulated trial."""
    return study(trial(500, 0))
