"""Two trials of intensive blood-pressure control, in different patients, with one planted truth.

The treatment helps more the lower the GFR. The trial in older patients with weaker kidneys finds a
large benefit, and the other hardly any: each, carried to the other's patients, should find the
other's result. Every effect is invented.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from omoptwin.arrays import Floats
from omoptwin.demo.truth import logistic

HORIZON = 1826


class Enrolment(NamedTuple):
    patients: int
    age: float
    gfr: float
    bmi: float
    female: float


TRIALS = {
    "older_trial": Enrolment(3600, age=68, gfr=70, bmi=29, female=0.38),
    "younger_trial": Enrolment(3600, age=63, gfr=86, bmi=30.5, female=0.48),
}
HAZARD_RATIOS = {"older_trial": 0.60, "younger_trial": 0.92}
"""What an unadjusted Cox model finds in each trial, were it endless."""


def log_hazard_ratio(gfr: Floats) -> Floats:
    """The treatment's effect in a patient."""
    return -0.3 + 0.028 * (gfr - 80)


def draw_patients(enrolment: Enrolment, n: int, rng: np.random.Generator) -> pl.DataFrame:
    """The columns of the demo hospital's hypertension cohort, and two that it lacks."""

    def flags(log_odds: Floats) -> Floats:
        return (rng.random(n) < logistic(log_odds)).astype(np.int8)

    age = rng.normal(enrolment.age, 10, n).clip(30, 95)
    older, female = (age - enrolment.age) / 10, rng.random(n) < enrolment.female
    black, bmi = flags(-1.0 - 0.3 * older), enrolment.bmi * np.exp(rng.normal(0, 0.17, n))
    sbp = 141 + 2.5 * older + 0.3 * (bmi - 29) + rng.normal(0, 14, n)
    prior_mi = flags(0.45 * older - 0.6 * female - 1.8)
    statin = flags(0.35 * older + 1.8 * prior_mi - 0.3 * female - 0.3)
    ldl = 120 * np.exp(rng.normal(0, 0.25, n) - 0.3 * statin)
    return pl.DataFrame(
        {
            "age": age.astype(np.int64),
            "sex": np.where(female, "Female", "Male"),
            "black": black,
            "bmi": bmi.round(1),
            "gfr": (enrolment.gfr - 7 * older + 5 * black + rng.normal(0, 18, n)).clip(10).round(),
            "heart_rate": (72 + 3 * female - older + rng.normal(0, 11, n)).round(),
            "sbp": sbp.round(),
            "lvh": flags(0.03 * (sbp - 140) + 0.6 * black - 2.0),
            "prior_mi": prior_mi,
            "statin": statin,
            "family_history": flags(0.6 * prior_mi - 0.8),
            "ldl": pl.Series(np.where(rng.random(n) < 0.06, np.nan, ldl.round()), nan_to_null=True),
            "smoker": flags(-1.8 - 0.5 * older),
        }
    )


def run_trial(patients: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Randomises these patients and follows them for three to five years."""
    n, x = patients.height, {column.name: column.to_numpy() for column in patients}
    intensive = rng.random(n) < 0.5
    risk = 0.03 * (x["age"] - 65) + 0.012 * (x["sbp"] - 140) - 0.008 * (x["gfr"] - 80)
    risk += 0.6 * x["prior_mi"] + 0.4 * x["lvh"] + 0.5 * x["smoker"] - 0.2 * (x["sex"] == "Female")
    hazard = np.exp(risk + intensive * log_hazard_ratio(x["gfr"]))
    event = 4200 * (rng.exponential(size=n) / hazard) ** (1 / 1.15)
    leaves = np.minimum(rng.exponential(25_000, n), rng.uniform(1100, 2400, n)).clip(max=HORIZON)
    return patients.with_columns(
        arm=np.where(intensive, "intensive", "standard"),
        days=np.ceil(np.minimum(event, leaves)).astype(np.int64),
        event=(event <= leaves).astype(np.int8),
    )


def write_trials(folder: Path, seed: int) -> None:
    """Writes NAME.parquet for each of `TRIALS`."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, (name, enrolment) in enumerate(TRIALS.items()):
        rng = np.random.default_rng([seed, number])
        patients = draw_patients(enrolment, enrolment.patients, rng)
        run_trial(patients, rng).write_parquet(folder / f"{name}.parquet")
