"""Whether a classifier can tell synthetic rows from real ones."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from omoptwin.metrics.fidelity import Array, subsample

MOST_ROWS = 3000
FOLDS = 5


class Auc(NamedTuple):
    value: float
    low: float
    high: float


def detection_auc(
    real: Array, synthetic: Array, seed: int, classifier: BaseEstimator | None = None
) -> Auc:
    """Cross-validated AUC on equally many rows of each: 0.5 when they cannot be told apart.

    The classifier is boosted trees unless another is given. The 95% interval uses Hanley and
    McNeil's (1982) standard error.
    """
    rng = np.random.default_rng(seed)
    n = min(len(real), len(synthetic), MOST_ROWS)
    if n < 2 * FOLDS:
        return Auc(np.nan, np.nan, np.nan)
    rows = np.vstack([subsample(real, n, rng), subsample(synthetic, n, rng)])
    labels = np.repeat([0, 1], n)
    if classifier is None:
        # Below every value, since the trees fail on a column that a fold has no value of.
        rows = np.nan_to_num(rows, nan=-1e30)
        classifier = HistGradientBoostingClassifier(early_stopping=False, random_state=seed)
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    scores = cross_val_predict(classifier, rows, labels, cv=folds, method="predict_proba")[:, 1]
    auc = float(roc_auc_score(labels, scores))
    pairs = auc / (2 - auc) + 2 * auc**2 / (1 + auc) - 2 * auc**2
    margin = 1.96 * (auc * (1 - auc) + (n - 1) * pairs) ** 0.5 / n
    return Auc(auc, max(auc - margin, 0.0), min(auc + margin, 1.0))
