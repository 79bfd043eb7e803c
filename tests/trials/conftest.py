from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from omoptwin.attrition import combine
from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.studies.steps import Dataset
from omoptwin.studies.trials.evaluate import evaluate
from omoptwin.studies.trials.prepare import prepare
from omoptwin.studies.trials.sample import sample
from omoptwin.studies.trials.train import train

QUICK = Run(effort="quick", device="cpu")
ROLES = {"arm": "arm", "control": "placebo", "covariates": ["age", "sex", "gfr", "crp"]}


def patients(n, seed, age=60):
    rng = np.random.default_rng(seed)
    years = rng.normal(age, 10, n)
    crp = np.exp(rng.normal(1, 0.7, n)).round(1)
    return pl.DataFrame(
        {
            "age": years.round().astype(int),
            "sex": rng.choice(["F", "M"], n),
            "gfr": (80 - 1.2 * (years - 60) + rng.normal(0, 10, n)).round(1),
            "crp": pl.Series(np.where(rng.random(n) < 0.15, np.nan, crp), nan_to_null=True),
        }
    )


def follow(people, seed):
    """Two get the drug for each who gets placebo. It helps the young most."""
    rng, n = np.random.default_rng([seed, 1]), people.height
    older, drug = (people["age"].to_numpy() - 60) / 10, rng.random(n) < 2 / 3
    risk = 0.6 * older + 0.3 * (people["sex"] == "M").to_numpy() + drug * (0.4 * older - 0.7)
    event, leaves = rng.exponential(900 / np.exp(risk)), rng.uniform(400, 1500, n).clip(max=1000)
    return people.with_columns(
        arm=np.where(drug, "drug", "placebo"),
        days=np.ceil(np.minimum(event, leaves)).astype(int),
        died=(event <= leaves).astype(int),
    )


def prepared(trial, target=None, **given):
    outcome = {} if "outcome" in given else {"time": "days", "event": "died"}
    files = {"data": "trial.csv"} | ({} if target is None else {"target": "target.csv"})
    settings = Trials(kind="trials", **(files | ROLES | outcome | given))
    frames = {"data": trial, "target": target}
    inputs = {key: Dataset(frames[key], combine([]), name) for key, name in files.items()}
    return settings, prepare(settings, inputs, QUICK)


def study(trial, target=None, run=QUICK, **given):
    settings, ready = prepared(trial, target, **given)
    trained = train(settings, ready.training, run)
    samples = sample(settings, ready, trained, run)

    def findings(**replaced):
        return evaluate(settings, ready, trained, samples | replaced, run).tables()

    return SimpleNamespace(
        settings=settings, prepared=ready, trained=trained, samples=samples, findings=findings
    )


@pytest.fixture(scope="session")
def kit():
    return SimpleNamespace(patients=patients, follow=follow, prepared=prepared, study=study)


@pytest.fixture(scope="session")
def survival():
    """A trial of 2,000, carried to older patients of whom only age and sex are known."""
    target = patients(1500, 2, age=68).select("age", "sex")
    done = study(follow(patients(2000, 1), 1), target, twins=4)
    done.tables = done.findings()
    return done
