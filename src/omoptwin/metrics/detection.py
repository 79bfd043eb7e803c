"""Whether a classifier can tell synthetic rows from real ones."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from omoptwin.arrays import Array
from omoptwin.metrics.prediction import binary_auc

MOST_ROWS = 3000
FOLDS = 5


class Auc(NamedTuple):
    value: float
    low: float
    high: float


def detection_auc(
    real: Array,
    synthetic: Array,
    seed: int,
    classifier: BaseEstimator | None = None,
    *,
    paired: bool = False,
    effort: str = "standard",
) -> Auc:
    """Cross-validated AUC on equally many rows of each: 0.5 when they cannot be told apart.

    The classifier is boosted trees unless another is given. With `paired`, row i of each is the
    same patient, and the two share a fold: apart, each would teach the wrong label for the other.
    """
    rng = np.random.default_rng(seed)
    n = min(len(real), len(synthetic), MOST_ROWS)
    if n < 2 * FOLDS:
        return Auc(np.nan, np.nan, np.nan)
    some = rng.choice(len(real), n, replace=False)
    others = some if paired else rng.choice(len(synthetic), n, replace=False)
    rows, fake = np.vstack([real[some], synthetic[others]]), np.arange(2 * n) >= n
    if classifier is None:
        # Below every value, since the trees fail on a column that a fold has no value of.
        rows = np.nan_to_num(rows, nan=-1e30)
        size = {"max_iter": 20, "learning_rate": 0.3} if effort == "quick" else {}
        classifier = HistGradientBoostingClassifier(early_stopping=False, random_state=seed, **size)
    folds = PredefinedSplit(np.tile(np.arange(n) % FOLDS, 2))
    chances = cross_val_predict(classifier, rows, fake, cv=folds, method="predict_proba")
    auc = binary_auc(fake, chances[:, 1])
    return Auc(auc.value, max(auc.low, 0.0), min(auc.high, 1.0))
