"""Simple forecasts that the twins have to beat, each made out of fold."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from omoptwin.arrays import Array
from omoptwin.studies.journeys import summaries
from omoptwin.studies.journeys.scoring import Scoring

PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
MOST_ROWS = 6000
"""Visits that boosting learns from."""
MOST_TUNING_ROWS = 25_000


def _splits(scoring: Scoring, usable: Array, wanted: Array) -> Iterator[tuple[Array, Array]]:
    """For each fold: the usable visits of the others, and which of the `wanted` are its own."""
    fold = scoring.fold[scoring.real.patient]
    for own in np.unique(fold[wanted]):
        yield np.flatnonzero(usable & (fold != own)), fold[wanted] == own


def _present(scoring: Scoring) -> Array:
    """What is known at each visit: static columns, last values, what is missing, and the clock."""
    scores, coding = scoring.scores, scoring.coding
    static = summaries.indicators(coding.given, scores.static)[scores.patient]
    last = summaries.indicators(coding.visit, summaries.carried(scores))
    elapsed = scores.running_sums(scoring.real.visits[:, 0])
    clock = [scores.number, np.log(scores.number), elapsed, scores.number == scores.lengths.max()]
    return np.column_stack([static, last, np.isnan(scores.visits[:, 1:]), *clock])


def logistic_hazard(scoring: Scoring, event: Array, known: Array, rows: Array) -> Array:
    """A ridge logistic regression on the visits whose outcome is `known`: its risks at `rows`.

    The penalty is chosen on a quarter of the training patients.
    """
    x, risks = _present(scoring), np.zeros(len(rows))
    for training, own in _splits(scoring, known, rows):
        scaled = StandardScaler().fit(x[training]).transform(x)
        # The penalty is a prior on the weights, so one chosen on fewer patients suits all.
        turn, part = np.divmod(scoring.real.patient[training], 4)
        some = turn % (1 + len(training) // MOST_TUNING_ROWS) == 0

        def fit(penalty: float, on: Array, to: Array, x: Array = scaled) -> Array:
            if len(np.unique(event[on])) < 2:
                return np.full(len(to), event[on].mean() if len(on) else 0.0)
            model = LogisticRegression(C=penalty, max_iter=500).fit(x[on], event[on])
            return np.asarray(model.predict_proba(x[to])[:, 1])

        inner, outer = training[some & (part > 0)], training[some & (part == 0)]
        losses = [log_loss(event[outer], fit(c, inner, outer), labels=[0, 1]) for c in PENALTIES]
        risks[own] = fit(PENALTIES[np.argmin(losses)], training, rows[own])
    return risks


def last_visits(scoring: Scoring, rows: Array) -> dict[str, Array]:
    """Forecasts of the last visit's number, from the visits up to each of these rows."""
    scores = scoring.scores
    known, total = scores.number, scores.lengths[scores.patient]
    history = np.nan_to_num(
        np.hstack([scores.static[scores.patient], summaries.running_means(scores)])
    )
    informed = np.hstack([history, _present(scoring)])
    found = {name: np.zeros(len(rows)) for name in ("median", "boosting", "tuned boosting")}
    rounds = 10 if scoring.run.effort == "quick" else 100
    for training, own in _splits(scoring, np.ones(len(known), bool), rows):
        lengths = np.sort(total[training][known[training] == 1])
        # The middle one of the training patients who came at least as often.
        middle = (np.searchsorted(lengths, known[rows[own]]) + len(lengths)) // 2
        found["median"][own] = lengths[middle.clip(max=len(lengths) - 1)]
        training = training[:: 1 + len(training) // MOST_ROWS]
        options = {"max_iter": rounds, "early_stopping": False}
        # The paper's comparator: squared error, and the averaged history alone.
        plain = HistGradientBoostingRegressor(max_depth=4, **options)
        found["boosting"][own] = plain.fit(history[training], total[training]).predict(
            history[rows[own]]
        )
        # Rows are repeated in proportion to 1 / total, as sample weights are far slower.
        weights, size = (1 / total[training]).cumsum(), min(3 * len(training), MOST_ROWS)
        drawn = training[np.searchsorted(weights, (np.arange(size) + 0.5) / size * weights[-1])]
        tuned = HistGradientBoostingRegressor(
            loss="absolute_error", max_depth=3, min_samples_leaf=60, **options
        )
        tuned.fit(informed[drawn], (total - known)[drawn])
        found["tuned boosting"][own] = known[rows[own]] + tuned.predict(informed[rows[own]]).clip(0)
    found["median"] = np.maximum(found["median"], known[rows])
    return found
