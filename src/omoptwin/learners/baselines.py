"""The supervised learners. Each gives a few candidates, from the simplest to the most flexible.

`y` holds a standardised outcome, or the codes of all classes. `size` is the number of trees.
"""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, SVR

from omoptwin.arrays import Array, Tensors
from omoptwin.learners import stored
from omoptwin.learners.crossfit import Fit, cross_fit
from omoptwin.learners.stored import Tree

Learner = Callable[..., list[Tensors]]
TREES = {"quick": 12, "standard": 120, "full": 300}
MOST_SVM_ROWS = 4000
INVERSE_PENALTIES = (0.005, 0.03, 0.2, 2.0, 50.0)
SMALLEST_LEAF = 5
"""Also so that a stored tree holds no single patient's outcome."""


def _per_class(values: Array, outputs: int) -> Array:
    """scikit-learn gives two classes one column, the log-odds of the second."""
    return values if values.shape[-1] == outputs else values * [0, 1]


def regression(x: Array, y: Array, size: int, seed: int) -> list[Tensors]:
    """Logistic or linear, with an L2 penalty."""
    outputs = stored.outputs(y)
    path, logistic = [], LogisticRegression(warm_start=True, max_iter=60)
    for inverse in INVERSE_PENALTIES:
        with warnings.catch_warnings():
            # An unfinished fit is a candidate like any other: validation judges it.
            warnings.simplefilter("ignore", ConvergenceWarning)
            if outputs == 1:
                fitted = Ridge(1 / inverse).fit(x.astype(np.float64), y)
            else:
                fitted = logistic.set_params(C=inverse).fit(x, y)
        line = np.atleast_2d(fitted.coef_).T, np.atleast_1d(fitted.intercept_)
        path.append(stored.linear(*(_per_class(part.copy(), outputs) for part in line)))
    return path


def forest(x: Array, y: Array, size: int, seed: int, tried: int = 0) -> list[Tensors]:
    """`tried` is the number of columns that a split may choose from, if not the usual one."""
    outputs = stored.outputs(y)
    kind = ensemble.RandomForestRegressor if outputs == 1 else ensemble.RandomForestClassifier
    fitted = kind(
        size,
        min_samples_leaf=max(SMALLEST_LEAF, len(y) // 700),
        max_features=tried or (0.33 if outputs == 1 else "sqrt"),
        random_state=seed,
    ).fit(x, y)
    members = [
        Tree(t.feature, t.threshold, t.children_left, t.children_right, value / size)
        for t in (member.tree_ for member in fitted.estimators_)
        for value in [t.value[:, 0]]
    ]
    # A little is added to each class, so that a unanimous forest is not infinitely sure.
    return [stored.trees(members, np.full(outputs, 0.005 * (outputs > 1)), log=outputs > 1)]


def wide_forest(x: Array, y: Array, size: int, seed: int) -> list[Tensors]:
    """Where many columns tell a little each, the usual forest's trees all take the same few."""
    return forest(x, y, 2 * size, seed, tried=round(x.shape[1] ** 0.25))


def boosting(x: Array, y: Array, size: int, seed: int) -> list[Tensors]:
    outputs = stored.outputs(y)
    kind = (
        ensemble.HistGradientBoostingRegressor
        if outputs == 1
        else ensemble.HistGradientBoostingClassifier
    )
    fitted = kind(
        max_iter=size,
        learning_rate=min(8 / size, 0.3),
        max_leaf_nodes=int(np.clip(len(y) ** 0.5 / 5, 4, 31)),
        min_samples_leaf=int(np.clip(len(y) // 20, SMALLEST_LEAF, 20)),
        l2_regularization=1.0,
        max_features=0.5,
        max_bins=63,
        early_stopping=False,
        random_state=seed,
    ).fit(x, y)
    # scikit-learn has no public view of these trees; a test compares the predictions.
    members = [
        Tree(
            np.where(n["is_leaf"], -1, n["feature_idx"]),
            n["num_threshold"],
            n["left"],
            n["right"],
            n["value"][:, None] * np.eye(outputs)[1 if outputs == 2 else code],
        )
        for stage in fitted._predictors
        for code, n in enumerate(tree.nodes for tree in stage)
    ]
    start = _per_class(fitted._baseline_prediction[0], outputs)
    stops = (max(size // part, 1) * len(members) // size for part in (6, 3, 2, 1))
    return [stored.trees(members[:stop], start, log=False) for stop in stops]


BASELINES: dict[str, Learner] = {"regression": regression, "forest": forest, "boosting": boosting}


def fit_baselines(
    x: Array, y: Array, folds: Array, size: int, seed: int, names: Iterable[str] = BASELINES
) -> dict[str, Fit]:
    return {
        name: cross_fit(partial(BASELINES[name], size=size, seed=seed), x, y, folds)
        for name in names
    }


def svm(x: Array, y: Array, query: Array, seed: int, **options: Any) -> Array:
    """Scores of `query`. Its support vectors are patients, so an SVM is never stored."""
    order = np.random.default_rng(seed).permutation(len(y))
    # The first of each class, so that none is lost.
    firsts = order[np.unique(y[order], return_index=True)[1]] if y.dtype.kind == "i" else order[:0]
    rows = np.union1d(order[:MOST_SVM_ROWS], firsts)
    if y.dtype.kind != "i":
        return np.asarray(SVR(**options).fit(x[rows], y[rows]).predict(query)[:, None])
    margins = SVC(**options).fit(x[rows], y[rows]).decision_function(query)
    return _per_class(margins.reshape(len(query), -1), stored.outputs(y))
