"""Generated rows, everyone's predicted class, and the charts most worth labelling next."""

import numpy as np
import polars as pl
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.config.base import Run
from omoptwin.config.labels import Labels
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.twin import LabelsTwin
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

FEWEST_ROWS, MOST_ROWS = 2000, 20_000
LISTED = 500


def rank_charts(doubt: Array, neighbours: Array, candidates: Array) -> Array:
    """The most doubtful first. A chart that shares a third of its neighbours with charts above it
    would teach much the same as those, and waits until the others are listed."""
    shortlist = candidates[np.argsort(-doubt[candidates], kind="stable")[: 2 * LISTED]]
    covered, waits = np.zeros(neighbours.max() + 1, bool), np.zeros(len(shortlist), bool)
    for place, near in enumerate(neighbours[shortlist]):
        waits[place] = covered[near].mean() > 1 / 3
        covered[near] |= ~waits[place]
    return np.asarray(shortlist[waits.argsort(kind="stable")[:LISTED]])


def sample(settings: Labels, prepared: Prepared, trained: Trained, run: Run) -> Tables:
    twin, labels = (
        LabelsTwin(trained.model, trained.private),
        prepared.training["labels"].to_series(),
    )
    scores = trained.history["everyone"]["scores"].to_numpy()
    predictions = pl.DataFrame([*prepared.context["ids"], *twin.about.predictions(scores)])
    second, first = np.sort(softmax(scores, 1))[:, -2:].T
    doubt, links = 1 - (first - second), Links.read(prepared.training["links"])
    ranked = rank_charts(doubt, links.neighbours, np.flatnonzero(labels.is_null()))
    to_label = predictions[ranked].with_columns(doubt=doubt[ranked]).with_row_index("rank", 1)
    return {
        "synthetic": twin.simulate(
            n=int(np.clip(len(labels), FEWEST_ROWS, MOST_ROWS)), seed=run.seed
        ),
        "predictions": predictions.with_columns(labelled=labels.is_not_null()).sort(pl.first()),
        "to_label": to_label,
    }
