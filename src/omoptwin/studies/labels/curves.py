"""How the models fare with fewer labels. Each set of labels holds the smaller ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.metrics.prediction import Score, auc
from omoptwin.splits import position
from omoptwin.studies.labels.comparators import COMPARATORS
from omoptwin.studies.labels.models import Labelled, Population
from omoptwin.studies.labels.recipes import MANY_LABELS

RATES = (0.05, 0.1, 0.15, 0.2, 0.25)
DRAWS = 3
FEWEST = 3
"""Labels of each class that a fit needs."""
SCHEMA = pl.Schema(
    {"metric": pl.String, "model": pl.String}
    | dict.fromkeys(["x", "value", "low", "high"], pl.Float64)
    | {"people": pl.Int64}
)
Point = tuple[str, str, float, float, float, float, int]


def first_of_each_class(y: Array, place: Array, share: float) -> Array:
    """Marks that share of each class's rows, those with the lowest `place`."""
    chosen = np.zeros(len(y), bool)
    for rows in (np.flatnonzero(y == code) for code in np.unique(y)):
        chosen[rows[place[rows].argsort()[: round(share * len(rows))]]] = True
    return chosen


def _place(population: Population, draw: int) -> Array:
    cases = population.cases
    return position(cases.keys.gather(cases.labelled), population.run.seed + 2**34 + draw)


def _enough(y: Array, chosen: Array) -> bool:
    return bool(np.bincount(y[chosen], minlength=y.max() + 1).min() >= FEWEST)


def _point(metric: str, model: str, x: float, score: Score, y: Array) -> Point:
    least = -1.0 if metric == "last_doubling" else 0.0
    ends = max(score.low, least), min(score.high, 1.0)
    return metric, model, x, score.value, *ends, np.bincount(y).min()


def over_draws(gains: Sequence[Score]) -> Score:
    """Their mean, with an interval that also allows for the luck of which charts were labelled.

    The draws share their charts, so that their spread does not shrink with their number.
    """
    spread = np.std([gain.value for gain in gains], ddof=1)
    return replace(Score.average(gains), unseen=float(spread))


def learning_curve(population: Population, known: Labelled, held_out: Array) -> list[Point]:
    """`default` with a quarter and a half of the labels that gave `held_out`, and with those.

    All three are scored on the same charts: those that the first two were not given. The gain
    from the last doubling is a mean over several such halves.
    """
    y, used, points, gains = known.y, 1 - 1 / (known.folds.max() + 1), [], []
    labels = round(used * len(y))
    for draw in range(DRAWS if len(y) < MANY_LABELS else 2):
        place, parts = _place(population, draw), (2,) if draw else (4, 2)
        subsets = [first_of_each_class(y, place, used / part) for part in parts]
        test = ~subsets[-1]
        curve = {labels: held_out[test]}
        for chosen in (chosen for chosen in subsets if _enough(y, chosen)):
            model = population.fit_default(population.labelled(chosen, 3))[0]["default"].models[-1]
            curve[int(chosen.sum())] = population.score(model, known.rows[test])
        scores = {x: auc(y[test], softmax(curve[x], 1), known.folds[test]) for x in sorted(curve)}
        if not draw:
            points = [_point("learning_curve", "default", x, s, y[test]) for x, s in scores.items()]
        if len(scores) == 1:
            return points
        *_, half, whole = scores.values()
        gains.append((whole - half).among(test))
    return [*points, _point("last_doubling", "default", labels, over_draws(gains), y[test])]


def _scores_at(population: Population, known: Labelled, query: Array) -> dict[str, Array]:
    fits = population.fit_default(known)[0]
    scores = {name: population.score(fit.models[-1], query) for name, fit in fits.items()}
    if population.run.compare:
        scores["paper"] = population.score_paper(known, query)
        scores |= {n: fit(population, known.rows, known.y, query) for n, fit in COMPARATORS.items()}
    return scores


def label_rates(population: Population) -> list[Point]:
    """The paper's sweep, as far as the labels reach. A fifth of them are the test charts."""
    everyone, points = population.labelled(), []
    # Not by the folds' hash, which would leave one of each fit's own folds empty.
    y, test = everyone.y, first_of_each_class(everyone.y, _place(population, DRAWS), 0.2)
    for rate in RATES:
        share, found = rate * len(population.cases.x) / (~test).sum(), []
        for draw in range(DRAWS if share <= 1 else 0):
            chosen = np.zeros(len(y), bool)
            chosen[~test] = first_of_each_class(y[~test], _place(population, draw)[~test], share)
            if _enough(y, chosen):
                scores = _scores_at(population, population.labelled(chosen), everyone.rows[test])
                found.append({name: auc(y[test], softmax(s, 1)) for name, s in scores.items()})
        for name in found[0] if found else ():
            mean = Score.average([one[name] for one in found])
            points.append(_point("label_rate", name, 100 * rate, mean, y[test]))
    return points
