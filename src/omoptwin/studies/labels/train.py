"""Embeds the graph, cross-validates on the labelled charts, and keeps the model of them all."""

import numpy as np
import polars as pl
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.config.base import Run
from omoptwin.config.labels import Labels
from omoptwin.learners import stored
from omoptwin.learners.crossfit import in_order, training_rows
from omoptwin.learners.stacking import calibrated
from omoptwin.nn.store import Model
from omoptwin.studies.labels import curves, recipes, rows
from omoptwin.studies.labels.cases import Cases, Description
from omoptwin.studies.labels.comparators import COMPARATORS
from omoptwin.studies.labels.fitting import Networks
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.models import Labelled, Population
from omoptwin.studies.steps import Trained
from omoptwin.tables import Tables

PAPER_ROWS = 5000


def _glimpses(networks: Networks) -> pl.DataFrame:
    return pl.concat(
        pl.DataFrame({"hidden": hidden.numpy()}).with_columns(step=step, code=code)
        for step, code, hidden in networks.glimpses
    )


def _compare(population: Population, known: Labelled) -> tuple[dict[str, Array], Tables]:
    """The held-out scores of the published model and its comparators, and that model's history."""
    run, (labelled, y, folds) = population.run, known
    fit, networks = population.fit_network(recipes.paper_recipe(run.effort), known)
    scores, masks = {"paper": fit.held_out}, training_rows(folds)[:-1]
    for name, compare in COMPARATORS.items():
        parts = [compare(population, labelled[mask], y[mask], labelled[~mask]) for mask in masks]
        scores[name] = calibrated(in_order(parts, folds), y, folds)
    space, ground = population.paper_space, population.paper_ground
    drawn = rows.paper_rows(
        networks.generator, space, ground, population.cases.encoding, PAPER_ROWS, run.seed
    )
    return scores, {"paper_rows": drawn, "paper_glimpses": _glimpses(networks)}


def train(settings: Labels, training: Tables, run: Run) -> Trained:
    cases, links = Cases.of(training), Links.read(training["links"])
    population = Population(cases, links, run)
    known = population.labelled()
    fits, networks = population.fit_default(known, ablate=run.compare)
    scores, history = _compare(population, known) if run.compare else ({}, {})
    scores = {name: fit.held_out for name, fit in fits.items()} | scores
    points = curves.learning_curve(population, known, scores["default"])
    points += curves.label_rates(population) if run.effort == "full" else []

    final = fits["default"].models[-1]
    probabilities = {name: softmax(values, 1) for name, values in scores.items()}
    history |= {
        "held_out": pl.DataFrame({"fold": known.folds, **probabilities}).with_columns(repeat=0),
        "everyone": pl.DataFrame({"scores": population.score(final, np.arange(len(cases.x)))}),
        "curves": pl.DataFrame(points, curves.SCHEMA, orient="row"),
        "default_glimpses": _glimpses(networks),
    }
    description = Description(id=training["id"].item(), encoding=cases.encoding, label=cases.label)
    forger = rows.finish(networks.generator, population.ground, run.seed)
    tensors = stored.pack({"classifier": final, "generator": forger})
    private = {
        "nodes": population.space.table(links.among(cases.in_graph)),
        "cells": training["cells"],
    }
    return Trained(
        Model("labels", description.model_dump(mode="json"), tensors), {}, history, private
    )
