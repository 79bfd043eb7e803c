"""Scores the held-out predictions, the graph and the generated rows."""

import numpy as np
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier

from omoptwin.config.base import Run
from omoptwin.config.labels import Labels
from omoptwin.learners.stored import unpack
from omoptwin.metrics.density import tsne_density
from omoptwin.metrics.detection import detection_auc
from omoptwin.report.categories import record_categories
from omoptwin.report.findings import Findings
from omoptwin.report.scores import rarer_second, read_repeats, record_predictions, record_weights
from omoptwin.studies.labels import checks
from omoptwin.studies.labels.cases import Cases
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.realism import record_generated
from omoptwin.studies.labels.recipes import paper_recipe
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

MAPPED_CLASSES = 3
FEWEST_COMPARED = 20


def _record_graph(findings: Findings, cases: Cases, training: Tables) -> None:
    edges = Links.read(training["links"]).among(cases.in_graph).symmetric()
    isolated, recall = int((np.diff(edges.indptr) == 0).sum()), training["search"].item()
    findings.add("edges", "real", edges.nnz // 2)
    findings.add("isolated", "real", isolated, people=isolated)
    findings.add("neighbour_recall", "real", recall)
    findings.check(checks.RECALL, recall)


def _record_gap(
    findings: Findings, model: str, glimpses: pl.DataFrame, cases: Cases, run: Run
) -> None:
    """Where the largest classes and the generated rows lie in the classifier's last layer."""
    largest = np.sort(np.argsort(-np.bincount(cases.y), kind="stable")[:MAPPED_CLASSES])
    names = {int(code): f"class {cases.label.levels[code]}" for code in largest} | {-1: "generated"}
    size = {"most": 30, "steps": 250} if run.effort == "quick" else {"most": 150, "steps": 300}
    for (step,), part in glimpses.partition_by("step", as_dict=True).items():
        groups = {name: part.filter(code=code)["hidden"].to_numpy() for code, name in names.items()}
        for name, (x, y, counts) in tsne_density(groups, run.seed, bins=5, **size).items():
            subset = f"{name}, step {step}"
            findings.add(
                "density_gap",
                model,
                counts / counts.sum(),
                subset=subset,
                item=y,
                x=x,
                people=counts * (name != "generated"),
                partition=subset,
            )


def _record_selection(findings: Findings, cases: Cases, seed: int) -> None:
    labelled, rest = cases.x[cases.labelled], np.delete(cases.x, cases.labelled, 0)
    if min(len(labelled), len(rest)) >= FEWEST_COMPARED:
        trees = HistGradientBoostingClassifier(
            max_iter=15, learning_rate=0.3, max_leaf_nodes=6, max_bins=31, random_state=seed
        )
        found = detection_auc(labelled, rest, seed, trees)
        findings.add("selection_auc", "real", found.value, low=found.low, high=found.high)
        findings.check(checks.REPRESENTATIVE, found.low)


def evaluate(
    settings: Labels, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    cases, history, findings = Cases.of(prepared.training), trained.history, Findings()
    repeats = read_repeats(history["held_out"])
    record_predictions(findings, *rarer_second(cases.y, repeats, cases.label.levels))
    if "paper_rows" in history and run.effort != "full":
        steps, full = (f"{paper_recipe(effort).steps:,}" for effort in (run.effort, "full"))
        findings.facts["paper steps"] = f"{steps} of its {full}"
    record_weights(findings, unpack(trained.model.tensors, "classifier"))
    for point in history["curves"].iter_rows(named=True):
        findings.add(**point)
    _record_selection(findings, cases, run.seed)
    _record_graph(findings, cases, prepared.training)
    drawn = {"default": samples["synthetic"]}
    drawn |= {"paper": history["paper_rows"]} if "paper_rows" in history else {}
    record_categories(findings, cases.encoding.columns, prepared.training["features"])
    record_generated(findings, cases, drawn, run.seed)
    for model in drawn:
        _record_gap(findings, model, history[f"{model}_glimpses"], cases, run)
    return findings
