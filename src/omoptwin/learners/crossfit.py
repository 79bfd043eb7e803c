"""Cross-fitting: a model for each fold, which never saw it, and then one of all patients.

Whatever is chosen for a fold's model is chosen by the held-out scores of the other folds.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from omoptwin import splits
from omoptwin.arrays import Array, Tensors
from omoptwin.learners import stored

FOLDS = 5
FEW = 100


def assign_folds(ids: pl.Series, classes: Array | None, seed: int, count: int = FOLDS) -> Array:
    """By a hash of the id. A class of few patients is dealt out, so that no fold lacks it."""
    # A seed of its own: patients who were chosen by a split with this seed would share a fold.
    seed += 2**33
    folds, place = splits.folds(ids, seed, count), splits.position(ids, seed)
    classes = np.zeros(len(ids), int) if classes is None else classes
    for code in np.flatnonzero(np.bincount(classes) < FEW):
        rows = np.flatnonzero(classes == code)
        folds[rows[place[rows].argsort()]] = np.arange(len(rows)) % count
    return folds


def training_rows(folds: Array) -> list[Array]:
    """A mask for each fold's model, and then the final model's."""
    return [folds != fold for fold in range(folds.max() + 2)]


class Fit(NamedTuple):
    held_out: Array
    """Each patient's scores from the model of their fold."""
    models: list[Tensors]

    def named(self, name: str) -> "Fit":
        """As the lone member of a stack."""
        return Fit(self.held_out, [stored.pack({name: model}) for model in self.models])

    def rescore(self, score: Callable[[Tensors, Array], Array], x: Array, folds: Array) -> Array:
        """Held-out scores of the same patients with other features."""
        scores = np.empty_like(self.held_out)
        for fold, model in enumerate(self.models[:-1]):
            scores[folds == fold] = score(model, x[folds == fold])
        return scores


def select(
    paths: Sequence[Sequence[Tensors]],
    score: Callable[[Tensors, Array], Array],
    x: Array,
    y: Array,
    folds: Array,
) -> Fit:
    """`paths` has each model's candidates, of which the held-out scores choose one."""
    parts = [
        np.stack([score(model, x[folds == fold]) for model in path])
        for fold, path in enumerate(paths[:-1])
    ]
    held_out = in_order(parts, folds)
    losses = stored.losses(held_out, y)
    best = np.array([losses[:, rows].mean(1).argmin() for rows in training_rows(folds)])
    chosen = [path[index] for path, index in zip(paths, best, strict=True)]
    return Fit(held_out[best[folds], np.arange(len(y))], chosen)


def cross_fit(
    learn: Callable[[Array, Array], list[Tensors]], x: Array, y: Array, folds: Array
) -> Fit:
    paths = [learn(x[rows], y[rows]) for rows in training_rows(folds)]
    return select(paths, stored.score, x, y, folds)


def in_order(parts: Sequence[Array], folds: Array) -> Array:
    """Each fold's (..., patients, outputs), put back in the patients' order."""
    return np.concatenate(parts, -2)[..., folds.argsort(kind="stable").argsort(), :]
