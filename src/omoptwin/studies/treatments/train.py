"""Cross-validates the outcome models, fits the propensities, and keeps the models of everyone."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.config.base import Run
from omoptwin.config.treatments import Treatments
from omoptwin.learners import stored
from omoptwin.learners.baselines import TREES, fit_baselines, svm
from omoptwin.learners.crossfit import Fit, assign_folds, in_order, select, training_rows
from omoptwin.learners.stacking import calibrated, combine
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator, progress
from omoptwin.studies.steps import Trained
from omoptwin.studies.treatments.cases import Cases, switched
from omoptwin.studies.treatments.checks import FEWEST
from omoptwin.studies.treatments.fitting import Recipe, fit_networks, score_network
from omoptwin.studies.treatments.recipes import default_recipe, paper_recipe
from omoptwin.studies.treatments.twin import Description, score_outcome
from omoptwin.tables import Tables

REPEATS = {"quick": 1, "standard": 1, "full": 5}


def cross_fit_network(recipe: Recipe, cases: Cases, folds: Array, run: Run) -> Fit:
    rng, x = generator(run.seed, run.device), cases.inputs
    paths = fit_networks(recipe, x, cases.y, training_rows(folds), rng)
    return select(paths, partial(score_network, binary=cases.outcome.binary), x, cases.y, folds)


def fit_outcomes(cases: Cases, folds: Array, run: Run) -> dict[str, Fit]:
    """Each model that can be stored, by the name that it has in the report."""
    sizes = len(folds), cases.encoding.width, len(cases.treatments), run.effort
    ours, theirs = default_recipe(*sizes), paper_recipe(*sizes)
    baselines = fit_baselines(cases.inputs, cases.y, folds, TREES[run.effort], run.seed)

    def stacked(network: Fit) -> Fit:
        return combine({"network": network, **baselines}, cases.y, folds, cases.given)

    network = cross_fit_network(ours, cases, folds, run)
    fits = {"default": stacked(network), "network": network.named("network")}
    if run.compare:
        fits["no_adversary"] = stacked(
            cross_fit_network(replace(ours, adversarial=False), cases, folds, run)
        )
        for name, recipe in (("paper", theirs), ("dtep", replace(theirs, adversarial=False))):
            fits[name] = cross_fit_network(recipe, cases, folds, run).named("network")
    return fits | {name: fit.named(name) for name, fit in baselines.items()}


def fit_propensities(cases: Cases, folds: Array, run: Run) -> dict[int, Fit]:
    """Of each treatment that is common enough, from the features and the other treatments."""
    fits, size = {}, TREES[run.effort] // 3
    for index in progress("Fitting propensities", len(cases.treatments)):
        given = cases.given[:, index].astype(np.int64)
        if np.bincount(given, minlength=2).min() >= FEWEST:
            rest = switched(cases.inputs, cases.encoding.width + index, 0)
            members = fit_baselines(rest, given, folds, size, run.seed, ["regression", "boosting"])
            fits[index] = combine(members, given, folds)
    return fits


def counterfactuals(cases: Cases, fit: Fit, folds: Array) -> Array:
    """(patients, treatments): each held-out prediction, with one treatment the other way."""
    outcome, columns = cases.outcome, []
    for index, given in enumerate(cases.given.T):
        inputs = switched(cases.inputs, cases.encoding.width + index, 1 - given)
        scores = fit.rescore(partial(score_outcome, binary=outcome.binary), inputs, folds)
        columns.append(outcome.predictions(scores)[:, -1])
    return np.column_stack(columns)


def _svm(cases: Cases, folds: Array, seed: int) -> Array:
    """With the reference implementation's settings; its margins are calibrated by a stack."""
    x, y, masks = cases.inputs, cases.y, training_rows(folds)[:-1]
    parts = [svm(x[rows], y[rows], x[~rows], seed, C=10, kernel="poly") for rows in masks]
    return calibrated(in_order(parts, folds), y, folds)


def train(settings: Treatments, training: Tables, run: Run) -> Trained:
    cases, rounds = Cases.of(training), []
    outcome = cases.outcome
    # Backwards, so that the round whose models are kept is the same at every effort.
    for repeat in reversed(range(REPEATS[run.effort])):
        own = run.model_copy(update={"seed": (run.seed + repeat) % 2**32})
        folds = assign_folds(cases.keys, cases.observed if outcome.binary else None, own.seed)
        fits = fit_outcomes(cases, folds, own)
        scores = {name: fit.held_out for name, fit in fits.items()}
        if run.compare:
            scores["svm"] = _svm(cases, folds, own.seed)
        predicted = {name: outcome.predictions(values) for name, values in scores.items()}
        rounds.append(pl.DataFrame({"fold": folds, **predicted}).with_columns(repeat=repeat))

    propensities, chances = fit_propensities(cases, folds, run), np.full(cases.given.shape, np.nan)
    for index, fit in propensities.items():
        chances[:, index] = softmax(fit.held_out, 1)[:, 1]
    shown: list[str] = [
        name for name in ("default", "network", "paper", "no_adversary") if name in fits
    ]
    history = {
        "held_out": pl.concat(rounds[::-1]),
        "switched": pl.DataFrame(
            {name: counterfactuals(cases, fits[name], folds) for name in shown}
        ),
        "propensities": pl.DataFrame({"propensity": chances}),
    }
    description = Description(
        id=training["id"].item(),
        encoding=cases.encoding,
        outcome=outcome,
        treatments=cases.treatments,
        listed=settings.treatments,
        untreated_values=settings.untreated_values,
        reference_ranges=settings.reference_ranges,
    ).model_dump(mode="json")
    shared = {f"propensity{index}": fit.models[-1] for index, fit in propensities.items()}
    models = {
        name: Model(
            "treatments", description, stored.pack({"outcome": fits[name].models[-1], **shared})
        )
        for name in shown
    }
    return Trained(models.pop("default"), models, history)
