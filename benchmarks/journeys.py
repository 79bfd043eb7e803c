"""The `journeys` study against its targets, on public data and at scale.

python benchmarks/journeys.py [pbcseq] [cdisc] [paquid] [speed] [scale] [--seed 1]

Needs OMOPTWIN_DATA. Quality is out of fold: five folds by patient, pooled before scoring.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import torch
from common import OMOPTWIN, public, show, watched

from omoptwin.attrition import combine
from omoptwin.config.base import Run
from omoptwin.config.journeys import Journeys
from omoptwin.report.charts import estimate, number
from omoptwin.report.findings import verdict
from omoptwin.report.masking import mask_figures
from omoptwin.report.page import Figures
from omoptwin.sources.table import read_table
from omoptwin.studies.journeys.evaluate import evaluate
from omoptwin.studies.journeys.models import FOLDS
from omoptwin.studies.journeys.prepare import prepare
from omoptwin.studies.journeys.recipes import DEFAULT, PAPER
from omoptwin.studies.journeys.sample import sample
from omoptwin.studies.journeys.train import Folds, train
from omoptwin.studies.journeys.twin import JourneysTwin
from omoptwin.studies.steps import Dataset, Prepared

MODELS = ("default", "no_adversarial", "paper")
PATIENTS = 100_000
CLINIC = """
source: {demo: {patients: 20000}}
cohorts:
  clinic:
    entry: {procedure: {codes: {Demo: LIVER-VISIT}}}
    features: {age: age, sex: sex}
    visits:
      procedure: {codes: {Demo: LIVER-VISIT}}
      dropout_after: 180
      complete_after: 12
      measures:
        bilirubin: {measurement: {loinc: 1975-2}, value: last}
        albumin: {measurement: {loinc: 1751-7}, value: last}
        platelets: {measurement: {loinc: 777-3}, value: last}
"""
LARGE = """
device: cpu
studies:
  visits:
    kind: journeys
    data: visits.parquet
    id: person_id
    time: day
    static: [age, sex]
    measures: [bilirubin, albumin, platelets]
    dropout: {column: ending, values: [dropout]}
"""


def study(**settings: object) -> Journeys:
    return Journeys.model_validate({"kind": "journeys", "data": "visits.csv", **settings})


def pbcseq() -> tuple[Journeys, pl.DataFrame]:
    measures = "ascites hepato spiders edema bili chol albumin alk.phos ast platelet protime stage"
    settings = study(
        id="id",
        time="day",
        static=["trt", "age", "sex"],
        measures=measures.split(),
        dropout={"column": "status", "values": [1, 2]},
    )
    return settings, read_table(public("journeys") / "pbcseq/pbcseq.csv")


def paquid() -> tuple[Journeys, pl.DataFrame]:
    """It gives no reason for leaving. `dem` and `agedem` reveal the future and are left out."""
    measures = ["MMSE", "BVRT", "IST", "HIER", "CESD"]
    settings = study(id="ID", time="age", static=["age_init", "CEP", "male"], measures=measures)
    return settings, read_table(public("journeys") / "paquid/paquid.csv")


def cdisc() -> tuple[Journeys, pl.DataFrame]:
    """A row per scheduled visit from baseline to week 26, with no value carried forward."""

    def observed(name: str) -> pl.DataFrame:
        rows = pl.read_csv(public("journeys") / "cdisc_pilot" / name, infer_schema_length=None)
        rows = rows.filter(pl.col("DTYPE").is_null()) if "DTYPE" in rows.columns else rows
        scheduled = pl.col("VISIT").str.contains(r"^(BASELINE|WEEK \d+)$")
        return rows.filter(scheduled, pl.col("AVAL").is_not_null(), pl.col("ANL01FL") == "Y")

    lying = pl.col("ATPTN").is_null() | (pl.col("ATPTN") == 815)
    measures = ["ACTOT", "NPTOT", "SYSBP", "DIABP", "PULSE", "WEIGHT"]
    tables = (
        observed("adqsadas.csv.gz"),
        observed("adqsnpix.csv.gz"),
        observed("advs.csv.gz").filter(lying),
    )
    long = pl.concat(
        [rows.select("USUBJID", "VISIT", "ADY", "PARAMCD", "AVAL") for rows in tables]
    ).filter(pl.col("PARAMCD").is_in(measures))
    visits = long.group_by("USUBJID", "VISIT").agg(
        pl.min("ADY"),
        *(pl.col("AVAL").filter(pl.col("PARAMCD") == m).mean().round(1).alias(m) for m in measures),
    )
    patients = read_table(public("journeys") / "cdisc_pilot/adsl.csv")
    settings = study(
        id="USUBJID",
        time="ADY",
        static=["TRT01P", "AGE", "SEX", "RACE", "EDUCLVL", "MMSETOT", "DURDIS", "BMIBL"],
        measures=measures,
        dropout={"column": "DCREASCD", "values": sorted({*patients["DCREASCD"]} - {"Completed"})},
    )
    return settings, visits.join(patients, on="USUBJID")


def prepared(name: str, run: Run) -> tuple[Journeys, Prepared]:
    settings, rows = {"pbcseq": pbcseq, "cdisc": cdisc, "paquid": paquid}[name]()
    return settings, prepare(settings, {"data": Dataset(rows, combine([]), name)}, run)


def bilirubin_lag(visits: pl.DataFrame) -> str:
    journey, value = {"id", "replicate"} & {*visits.columns}, pl.col("bili").log()
    pairs = visits.select(now=value, before=value.shift().over(*journey)).drop_nulls()
    return f"{np.corrcoef(pairs.to_numpy().T)[0, 1]:.3f}"


def quality(name: str, run: Run) -> None:
    settings, ready = prepared(name, run)
    trained = train(settings, ready.training, run)
    stack = Folds(settings, ready.training["visits"], run, [*range(FOLDS)])
    recipes = replace(DEFAULT[run.effort], adversarial=0), PAPER[run.effort]
    for model, recipe in zip(MODELS[1:], recipes, strict=True):
        for fold, own in enumerate(stack.clinicalgan(recipe, model)):
            trained.others[f"{model}-{fold}"] = own
    samples = sample(settings, ready, trained, run)
    found = evaluate(settings, ready, trained, samples, run).tables()
    figures = Figures(mask_figures(found["figures"], 1), {})

    def line(words: str, metric: str, target: str, *references: str) -> list[str]:
        cells = [estimate(figures.one(metric, model=model)) for model in MODELS]
        named = (key.partition(":") for key in references)
        others = [f"{m} {number(figures.one(k or metric, model=m)['value'])}" for m, _, k in named]
        return [words, target, *cells, "; ".join(others)]

    main, risks = name == "pbcseq", name != "paquid"
    boosting = ("tuned boosting", "boosting:mape_mean", "median:mape")
    rows = [
        line(
            "Boosted real-against-synthetic AUC", "detection_auc", "at most 0.65" * main, "copula"
        ),
        line("KS distance of lengths", "length_ks", "at most 0.07" * main),
        line("Last-visit MAPE, optimal point", "mape_optimal", "at most 0.31" * main, *boosting),
        line("Last-visit MAPE, median", "mape", ""),
        line("Next-visit 90% bands cover", "coverage_overall", "0.85 to 0.95"),
        line("Next-visit error over carrying forward", "next_error_overall", "below 1"),
        line("Brier score", "brier", "at most logistic" * risks, "logistic", "constant"),
        line("Calibration slope", "calibration_slope", "", "logistic"),
        line("Exact copies", "exact_copies", "audit passes", "real"),
        line("Near copies", "near_copies", "audit passes", "real"),
        line("Membership AUC", "membership_auc", "audit passes"),
    ]
    if main:
        lags = [bilirubin_lag(samples[f"{model}-twins"]) for model in MODELS]
        real = f"real {bilirubin_lag(samples['real'])}"
        rows.insert(1, ["Lag-1 correlation of log bilirubin", "within 0.04 of real", *lags, real])
    show(f"{name}, seed {run.seed}", ["Figure", "Target", *MODELS, "Reference"], rows)
    flagged = ", ".join(found["checks"].filter(pl.col("outcome") != "pass")["check"])
    relative = "{value:.3f} ({low:.3f} to {high:.3f})".format_map(figures.one("brier_ratio"))
    print(f"\nBrier score over the logistic model's: {relative}.")
    print(f"Verdict: {verdict(found['checks'])}. Checks not passed: {flagged or 'none'}.")


def speed(run: Run) -> None:
    settings, ready = prepared("pbcseq", run)
    start = time.process_time()
    twin = JourneysTwin(train(settings, ready.training, run).model, {})
    trained = time.process_time()
    journeys = twin.simulate(n=PATIENTS)["id"].n_unique()
    rate = journeys / (time.process_time() - trained)
    rows = [
        ["Training five folds and the final model, CPU s", "at most 40", f"{trained - start:.1f}"],
        ["New patients' journeys per CPU s", "at least 20,000", f"{rate:,.0f}"],
    ]
    show("pbcseq, one thread", ["Figure", "Target", "default"], rows)


def command(folder: Path, *arguments: str) -> list[str]:
    cost = watched([OMOPTWIN, *arguments], folder)
    return [f"{cost.gigabytes:.2f}", f"{cost.cpu:.0f}"]


def scale() -> None:
    """The demo clinic's patients, repeated under new ids until there are enough."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "config.yaml").write_text(CLINIC)
        command(folder, "run", "--cores", "1", "results/cohorts/clinic.parquet")
        clinic = pl.read_parquet(folder / "results/cohorts/clinic.parquet")
        count, rank = (
            clinic["person_id"].n_unique(),
            pl.col("person_id").rank("dense").cast(pl.Int64),
        )
        visits = pl.concat(clinic.with_columns(rank + n) for n in range(0, PATIENTS, count))
        visits.filter(pl.col("person_id") <= PATIENTS).write_parquet(folder / "visits.parquet")
        some = visits.filter(pl.col("person_id") <= 1000, pl.col("day") < 200)
        some.write_parquet(folder / "some.parquet")
        (folder / "config.yaml").write_text(LARGE)
        whole = command(folder, "run", "--cores", "1")
        options = ("--input", "some.parquet", "--replicates", "1000", "--output", "twins.parquet")
        streamed = command(folder, "simulate", "visits", *options)
        journeys = (
            pl.scan_parquet(folder / "twins.parquet").select("person_id", "replicate").unique()
        )
        written = journeys.select(pl.len()).collect().item()
    rows = [
        [f"The whole study on {PATIENTS:,} patients", "at most 4 GB", *whole],
        [f"{written:,} journeys of 1,000 patients, to disk", "streams", *streamed],
    ]
    show("Scale", ["Job", "Target", "Peak GB", "CPU s"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pbcseq", "cdisc", "paquid", "speed", "scale"])
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    torch.set_num_threads(1)
    shared = Run(seed=given.seed, device="cpu")
    for part in given.parts:
        if part == "scale":
            scale()
        elif part == "speed":
            speed(shared)
        else:
            quality(part, shared)
