"""Targets of the `treatments` study: python benchmarks/treatments.py [mi|ihdp|coverage|time]."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import yaml
from common import OMOPTWIN, public, show, watched
from sklearn.linear_model import LogisticRegression

import omoptwin.studies.treatments.twin as twins
from omoptwin.attrition import Attrition
from omoptwin.config.base import Run
from omoptwin.config.treatments import Treatments
from omoptwin.demo.planted import confounded_stays
from omoptwin.sources.table import read_table
from omoptwin.splits import split
from omoptwin.studies.steps import Dataset
from omoptwin.studies.treatments.evaluate import evaluate
from omoptwin.studies.treatments.prepare import prepare
from omoptwin.studies.treatments.train import train

MODELS = ["default", "paper", "no_adversary", "network"]
RUNS, COMPARED_RUNS = 100, 20


def fit(rows, compare=True, **settings):
    study, run = Treatments(kind="treatments", data="rows", **settings), Run(compare=compare)
    prepared = prepare(study, {"data": Dataset(rows, Attrition("").frame(), "rows")}, run)
    return study, prepared, train(study, prepared.training, run)


def figures(rows, **settings):
    return evaluate(*fit(rows, **settings), {}, Run()).tables()["figures"]


def mi_settings():
    columns = read_table(public("treatments/mi_complications/mi.csv")).columns[1:-12]
    early = ["NA_KB", "NOT_NA_KB", "LID_KB", "NITR_S"]
    treatments = [c for c in columns if c in early or "fibr_ter" in c or c.endswith("_S_n")]
    # Whatever else ends in _n was recorded on days 1 to 3.
    features = [c for c in columns if c not in treatments and not c.endswith("_n")]
    deaths = [str(cause) for cause in range(1, 8)]
    roles = {"features": features, "treatments": treatments}
    return {"id": "ID", **roles, "outcome": "LET_IS", "event_values": deaths}


def mi():
    found = figures(read_table(public("treatments/mi_complications/mi.csv")), **mi_settings())
    aucs = dict(found.filter(metric="auc").select("model", "value").rows())
    gains = found.filter(metric="auc_difference").select("model", "value", "low", "high").rows()
    rows = [(m, aucs[m], f"{v:+.3f} ({low:+.3f} to {high:+.3f})") for m, v, low, high in gains]
    show(
        "mi_complications, death (target: `default` at least 0; for reference, AUC of logistic "
        "0.855, forest 0.883, boosting 0.900)",
        ["Model", "AUC", "Paired difference from the baseline"],
        [*rows, ("baseline", aucs["baseline"], "")],
    )


def ihdp():
    names, errors = ["treated", "y", "other", "mu0", "mu1", *(f"x{i}" for i in range(25))], []
    for file in range(1, 10):
        path = public(f"treatments/ihdp/ihdp_npci_{file}.csv")
        rows = pl.DataFrame(np.loadtxt(path, delimiter=","), names).with_row_index("id")
        held = split(rows["id"], file, validation=0, test=0.2) == "test"
        roles = {"id": "id", "features": "x*", "treatments": "treated", "outcome": "y"}
        trained, test = fit(rows.filter(~held), **roles)[2], rows.filter(held)
        errors.append([])
        for name in MODELS:
            twin = twins.TreatmentsTwin(trained.others.get(name, trained.model), {})
            # Every test patient counts, also those whose `difference` is withheld.
            on, off = (twin.predict(test.with_columns(treated=a))["prediction"] for a in (1, 0))
            errors[-1].append(((on - off - test["mu1"] + test["mu0"]) ** 2).mean() ** 0.5)
    show(
        "ihdp, root PEHE on the held-out 20% (target: mean at most 0.80; for reference, Gaussian "
        "process 0.84, ridge 1.74, a constant effect 3.89)",
        ["File", *MODELS],
        [*((str(i + 1), *row) for i, row in enumerate(errors)), ("mean", *np.mean(errors, 0))],
    )


def oracle_width(rows, treatment):
    """Of a doubly robust estimate whose two models have the simulation's own form."""
    y, given = rows["outcome"].to_numpy(), rows[treatment].to_numpy()
    risks = rows.select("severity", "x3").to_numpy()
    chance = LogisticRegression(C=np.inf).fit(risks, given).predict_proba(risks)[:, 1]

    def terms(frame):
        return frame.select(
            "severity", "x4", "active", "inert", both=pl.col("active") * pl.col("x3")
        )

    model = LogisticRegression(C=np.inf).fit(terms(rows).to_numpy(), y)
    on, off = (
        model.predict_proba(terms(rows.with_columns(pl.lit(a).alias(treatment))).to_numpy())[:, 1]
        for a in (True, False)
    )
    each = on - off + given * (y - on) / chance - ~given * (y - off) / (1 - chance)
    return 2 * 1.96 * each.std() / len(y) ** 0.5


def coverage():
    truths = {"active": confounded_stays(2_000_000, RUNS)["effect"].mean(), "inert": 0.0}
    roles = {"id": "id", "features": "x*", "treatments": list(truths), "outcome": "outcome"}
    found = []
    for seed in range(RUNS):
        rows = confounded_stays(1000, seed)
        oracle = {name: oracle_width(rows, name) for name in truths}
        estimates = figures(rows, compare=seed < COMPARED_RUNS, **roles).filter(
            pl.col("metric").is_in(["effect", "crude_difference"])
        )
        found.append(estimates.with_columns(oracle=pl.col("item").replace_strict(oracle)))
    truth = pl.col("item").replace_strict(truths)
    summary = (
        pl.concat(found)
        .with_columns(pl.col("model").replace("real", "unadjusted"), truth=truth)
        .group_by("item", "model", maintain_order=True)
        .agg(
            pl.len().cast(pl.String),
            pl.first("truth"),
            pl.mean("value"),
            covered=pl.col("truth").is_between("low", "high").mean(),
            width=(pl.col("high") - pl.col("low")).mean() / pl.mean("oracle"),
        )
    )
    show(
        f"Planted confounding, {RUNS} runs of 1,000 patients (targets: coverage at least 0.90, "
        "width at most 1.5, no effect of `inert`)",
        [
            "Treatment",
            "Model",
            "Runs shown",
            "Truth",
            "Mean estimate",
            "Coverage",
            "Relative width",
        ],
        summary.rows(),
    )


def timed():
    study = {
        "kind": "treatments",
        "data": str(public("treatments/mi_complications/mi.csv")),
        **mi_settings(),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(yaml.safe_dump({"studies": {"mi": study}}))
        cost = watched([OMOPTWIN, "run", "--cores", "2"], Path(folder))
    show("mi_complications, the whole study", ["Target", "Measured"], [("120 s", cost)])


if __name__ == "__main__":
    parts = {"mi": mi, "ihdp": ihdp, "coverage": coverage, "time": timed}
    for part in sys.argv[1:] or parts:
        parts[part]()
