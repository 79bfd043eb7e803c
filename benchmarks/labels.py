"""Targets of the `labels` study: python benchmarks/labels.py [PART ...].

Parts: diabetes130, mi_complications, ist, clusters, fifths, graph, fit, scale, memory.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
from common import own_peak, public, show
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import kneighbors_graph
from treatments import mi_settings

from omoptwin.attrition import Attrition
from omoptwin.config.base import Run
from omoptwin.config.labels import Labels
from omoptwin.demo.planted import clustered_charts
from omoptwin.learners.stacking import score_stack
from omoptwin.metrics.prediction import auc
from omoptwin.report.scores import Repeat, best_supervised
from omoptwin.sources.table import read_table
from omoptwin.splits import folds
from omoptwin.studies.labels import recipes
from omoptwin.studies.labels.cases import Cases
from omoptwin.studies.labels.comparators import COMPARATORS
from omoptwin.studies.labels.curves import first_of_each_class
from omoptwin.studies.labels.fitting import classify, fit_networks
from omoptwin.studies.labels.graph import graph, link
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.models import Population
from omoptwin.studies.labels.prepare import prepare
from omoptwin.studies.steps import Dataset

RUN, NEIGHBOURS = Run(device="cpu"), 30
DRAWS, PAPER_DRAWS = 5, 1
RATES = (0.05, 0.1, 0.25)
MODELS = ["default", "paper", "no_adversary", "network", "baseline"]
DEAD_OR_HOSPICE = [11, 13, 14, 19, 20, 21]


def read(name):
    return read_table(public(name))


def diabetes130():
    stays = read("treatments/diabetes130/diabetic_data.csv.gz").sort("encounter_id")
    first = stays.unique("patient_nbr", keep="first", maintain_order=True)
    rows = first.filter(~pl.col("discharge_disposition_id").is_in(DEAD_OR_HOSPICE))
    rows = rows.drop("encounter_id").with_columns(pl.col("readmitted") == "<30")
    codes = [name for name in rows.columns if name.endswith("_id") or name.startswith("diag_")]
    types = dict.fromkeys(codes, "categorical")
    return rows, {"id": "patient_nbr", "label": "readmitted", "types": types}


def mi_complications():
    rows = read("treatments/mi_complications/mi.csv").with_columns(pl.col("LET_IS") > 0)
    return rows, {"id": "ID", "features": mi_settings()["features"], "label": "LET_IS"}


def ist():
    rows = read("trials/ist/ist.csv.gz").with_row_index("id")
    features = "AGE SEX RSBP RDELAY RCONSC RSLEEP RATRIAL RCT RVISINF RHEP24 RASP3 RDEF* STYPE"
    return rows, {"id": "id", "features": features.split(), "label": "DIED"}


def clusters(count=3000):
    return clustered_charts(count, 1), {"id": "id", "features": "x*", "label": "truth"}


def prepared(rows, roles):
    study = Labels(kind="labels", data="rows", **roles)
    inputs = {"data": Dataset(rows, Attrition("").frame(), "rows")}
    return study, prepare(study, inputs, RUN).training


def population_of(rows, roles):
    cases = Cases.of(prepared(rows, roles)[1])
    index, links = link(cases.x, cases.in_graph, NEIGHBOURS, RUN.seed)
    return Population(cases, links, RUN), index


def some_labels(population, rate, draw):
    y = population.cases.y
    return population.labelled(
        first_of_each_class(y, np.random.default_rng(draw).random(len(y)), rate)
    )


def held_out(rows, roles, fifth):
    """That fifth of the patients are new: in no graph, encoding or validation."""
    held = folds(rows[roles["id"]], RUN.seed, 5) == fifth
    (population, index), test = population_of(rows.filter(~held), roles), rows.filter(held)
    cases = population.cases
    x, y = cases.encoding.matrix(test), cases.label.encode(test[roles["label"]])
    links = Links.jaccard(index.search(x, NEIGHBOURS), population.links.neighbours[cases.in_graph])
    return population, x, y, links


def fifths():
    """One fifth's AUC has a standard error of 0.008, so here each takes its turn."""
    rows, roles = diabetes130()

    def line(fifth):
        population, x, y, links = held_out(rows, roles, fifth)
        fits = population.fit_default(some_labels(population, 0.1, fifth))[0]
        network = partial(classify, inputs=population.space.inputs(x, links))
        scores = [score_stack(fits[name].models[-1], x, network) for name in shown]
        ceiling = LogisticRegression(C=0.03).fit(population.cases.x, population.cases.y)
        chances = [*(softmax(s, 1) for s in scores), ceiling.predict_proba(x)]
        return [auc(y, p).value for p in chances]

    shown = ["default", "regression", "forest"]
    found = [line(fifth) for fifth in range(5)]
    show(
        "diabetes130 at 10% of labels, each fifth as the test patients (target: 0.64)",
        ["Fifth", *shown, "regression, all labels"],
        [*((fifth + 1, *row) for fifth, row in enumerate(found)), ("mean", *np.mean(found, 0))],
    )


def rates(source):
    population, x, y, links = held_out(*source(), 0)
    network = partial(classify, inputs=population.space.inputs(x, links))
    paper_inputs = population.paper_space.paper_inputs(x, links)

    def aucs(rate, draw):
        known = some_labels(population, rate, draw)
        fits = population.fit_default(known, ablate=True)[0]
        validation = Repeat(known.folds, {name: softmax(f.held_out, 1) for name, f in fits.items()})
        everyone = np.ones(len(known.y), bool)
        fits["baseline"] = fits[best_supervised(known.y, validation, everyone)]
        scores = {n: score_stack(fits[n].models[-1], x, network) for n in MODELS if n in fits}
        if draw < PAPER_DRAWS:
            recipe, ground = recipes.paper_recipe(RUN.effort), population.paper_ground
            paper = fit_networks(recipe, ground, known.rows, known.y, [everyone], population.rng())
            scores["paper"] = classify(paper.paths[0][-1], paper_inputs)
        return [auc(y, softmax(scores[n], 1)).value if n in scores else np.nan for n in MODELS]

    def line(rate):
        found = np.array([aucs(rate, draw) for draw in range(DRAWS)])
        means, gains = np.nanmean(found, 0), np.nanmean(found - found[:, -1:], 0)
        cells = [f"{mean:.3f} ({gain:+.4f})" for mean, gain in zip(means, gains, strict=True)]
        return f"{rate:.0%}", *cells[:-1], means[-1]

    targets = {
        "diabetes130": "`default` at least -0.005, and at least 0.64 at 10%; for reference, "
        "logistic 0.618 and forest 0.630 at 10%, and 0.667 with all labels",
        "clusters": "`network` clearly above the baseline",
    }
    show(
        f"{source.__name__}, test AUC and its paired difference from the baseline, mean of {DRAWS} "
        f"label draws, {PAPER_DRAWS} for `paper` "
        f"(target: {targets.get(source.__name__, '`default` at least -0.005')})",
        ["Labels", *MODELS],
        map(line, RATES),
    )


def graph_speed():
    x = Cases.of(prepared(*diabetes130())[1]).x
    start = time.perf_counter()
    index, links = link(x, np.ones(len(x), bool), NEIGHBOURS, RUN.seed)
    links.symmetric()
    ours, start = time.perf_counter() - start, time.perf_counter()
    exact = kneighbors_graph(x, NEIGHBOURS, n_jobs=-1)
    for rows in np.array_split(np.arange(len(x)), 20):
        weights = (exact[rows] @ exact.T).multiply(exact[rows])
        weights.data /= 2 * NEIGHBOURS - weights.data
    theirs = time.perf_counter() - start
    recall = index.recall(links.neighbours, np.random.default_rng(0))
    show(
        f"The graph of diabetes130, {len(x):,} x {x.shape[1]} (targets: 2 times, recall 0.95)",
        ["Ours, s", "scikit-learn, s", "Times as fast", "Recall"],
        [(f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.1f}", recall)],
    )


def _measured(task, *arguments):
    start = time.perf_counter()
    result = task(*arguments)
    peak = own_peak()
    return f"{time.perf_counter() - start:.1f}", f"{peak:.2f}", *(result or ())


def measured(task, *arguments):
    """Seconds and peak GB, in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, task, *arguments).result()


def _one_fit():
    population = population_of(*diabetes130())[0]
    population.fit_default(some_labels(population, 0.1, 0))


def fit():
    show(
        "diabetes130: the graph, LINE, one `default` fit and the baselines (targets: 360 s, 3 GB)",
        ["Seconds", "GB"],
        [measured(_one_fit)],
    )


def _one_graph(count):
    return [graph(*prepared(*clusters(count)), RUN)["search"].item()]


def scale():
    show(
        "The graph of simulated patients (targets: 4 GB at 500,000, and near-linear time)",
        ["Patients", "Seconds", "GB", "Recall"],
        ((f"{count:,}", *measured(_one_graph, count)) for count in (50_000, 150_000, 500_000)),
    )


def _one_model(name, count):
    population = population_of(*clusters(count))[0]
    known = some_labels(population, 0.1, 0)
    if name == "default":
        population.fit_default(known)
    elif name == "paper":
        population.score_paper(known, known.rows)
    else:
        COMPARATORS[name](population, known.rows, known.y, known.rows)


def memory():
    names = ["default", "paper", "propagation", "gcn"]
    show(
        "Peak GB against size, with the graph and the libraries",
        ["Patients", *names],
        (
            (f"{n:,}", *(measured(_one_model, m, n)[1] for m in names))
            for n in (2000, 20_000, 100_000)
        ),
    )


if __name__ == "__main__":
    sources = (diabetes130, mi_complications, ist, clusters)
    parts = {source.__name__: partial(rates, source) for source in sources}
    parts |= {"fifths": fifths, "graph": graph_speed, "fit": fit, "scale": scale, "memory": memory}
    for part in sys.argv[1:] or parts:
        parts[part]()
