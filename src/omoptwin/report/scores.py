"""Held-out predictions as findings, and the checks that every predicting study has."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from omoptwin.arrays import Array, Tensors
from omoptwin.learners.stacking import member_names
from omoptwin.metrics import prediction
from omoptwin.metrics.prediction import Score
from omoptwin.report.findings import Findings, Rule

SUPERVISED = ("regression", "forest", "boosting")
"""The models among which the baseline is chosen."""

INFORMATION = Rule(
    "Information",
    50,
    10,
    "The rarest class (for a continuous outcome, the study) has enough patients.",
    "The rarest class (for a continuous outcome, the study) has few patients: every score "
    "here is uncertain.",
    higher_is_better=True,
    measure="Patients in the rarest class",
)
DISCRIMINATION = Rule(
    "Discrimination",
    0.6,
    0.52,
    "The AUC's interval lies well above chance.",
    "The AUC's interval reaches down to, or close to, chance.",
    higher_is_better=True,
    measure="Lower end of the AUC's interval",
)
EXPLAINED = Rule(
    "Variance explained",
    0.05,
    0.0,
    "The interval of R² lies well above zero.",
    "The interval of R² reaches down to, or close to, zero.",
    higher_is_better=True,
    measure="Lower end of the interval of R²",
)
BASELINE = Rule(
    "Against the baseline",
    -0.002,
    -0.03,
    "The model is not clearly worse than the best simple learner.",
    "The model is clearly worse than the best simple learner: the whole interval of the "
    "difference lies below zero.",
    higher_is_better=True,
    measure="Upper end of the paired difference",
)
CALIBRATION = Rule(
    "Calibration",
    0.15,
    0.4,
    "Predictions are not clearly too extreme or too timid: the interval of each calibration "
    "slope holds 1 or lies near it.",
    "Predictions are too extreme or too timid: the interval of a calibration slope lies far "
    "from 1.",
    measure="Distance from 1 to the slope's interval",
)
CALIBRATION_PRECISION = Rule(
    "Calibration measurable",
    0.5,
    None,
    "The interval of the calibration slope is narrow enough for a large fault to show.",
    "The interval of the calibration slope is so wide that a large fault could go unseen.",
    measure="Half the width of the slope's interval",
)
SEPARATION = Rule(
    "Classes told apart",
    0.6,
    None,
    "Every two classes are told from each other well above chance.",
    "Two of the classes are hardly told from each other, whatever the mean AUC.",
    higher_is_better=True,
    measure="Lowest lower end of the AUC between two classes",
)
SKILL = Rule(
    "Better than a constant",
    0.0,
    -0.05,
    "The probabilities have a lower Brier score than giving everyone the prevalence.",
    "The probabilities have a higher Brier score than giving everyone the prevalence.",
    higher_is_better=True,
    measure="Share of the Brier score removed",
)


class Repeat(NamedTuple):
    """One round of cross-validation."""

    folds: Array
    models: Mapping[str, Array]
    """Each patient's class probabilities, or one column with a continuous outcome."""


def read_repeats(table: pl.DataFrame) -> list[Repeat]:
    return [
        Repeat(part["fold"].to_numpy(), {c.name: c.to_numpy() for c in part.drop("fold")})
        for part in table.partition_by("repeat", include_key=False)
    ]


def rarer_second(
    y: Array, repeats: Sequence[Repeat], classes: Sequence[str]
) -> tuple[Array, Sequence[Repeat], Sequence[str]]:
    """Of two classes, puts the rarer where `record_predictions` scores it."""
    if len(classes) != 2 or y.mean() <= 0.5:
        return y, repeats, classes
    turned = [Repeat(r.folds, {n: p[:, ::-1] for n, p in r.models.items()}) for r in repeats]
    return 1 - y, turned, classes[::-1]


def headline(y: Array, predicted: Array, folds: Array | None = None) -> Score:
    """The AUC, or for a continuous outcome R squared."""
    if predicted.shape[1] > 1:
        return prediction.auc(y, predicted, folds)
    return prediction.skill((predicted[:, 0] - y) ** 2, (y - y.mean()) ** 2)


def best_supervised(y: Array, repeat: Repeat, rows: Array) -> str:
    return max(
        SUPERVISED,
        key=lambda name: headline(y[rows], repeat.models[name][rows], repeat.folds[rows]).value,
    )


def with_baseline(y: Array, repeat: Repeat) -> Repeat:
    """Adds `baseline`: in each fold, the supervised learner that did best in the others."""
    chosen = np.empty_like(repeat.models[SUPERVISED[0]])
    for rows in (repeat.folds == fold for fold in np.unique(repeat.folds)):
        chosen[rows] = repeat.models[best_supervised(y, repeat, ~rows)][rows]
    return Repeat(repeat.folds, {**repeat.models, "baseline": chosen})


def add_score(findings: Findings, metric: str, model: str, score: Score, **more: Any) -> None:
    low, high = score.low, score.high
    if metric.endswith(("auc", "brier", "rmse")):
        low, high = np.clip([low, high], 0, np.inf if metric == "rmse" else 1)
    findings.add(metric, model, score.value, low=low, high=high, **more)


def _scores(y: Array, predicted: Array, folds: Array) -> dict[str, Score]:
    if predicted.shape[1] == 1:
        return {
            "r_squared": headline(y, predicted),
            "rmse": prediction.root_mean((predicted[:, 0] - y) ** 2),
            "calibration_slope": prediction.slope(y, predicted[:, 0]),
        }
    prevalence = np.tile(np.bincount(y) / len(y), (len(y), 1))
    losses = prediction.brier_losses(y, predicted)
    codes = prediction.scored_classes(predicted.shape[1])
    slopes = [prediction.calibration_slope(y == code, predicted[:, code]) for code in codes]
    return {
        "auc": headline(y, predicted, folds),
        "brier": Score.mean(losses),
        "brier_skill": prediction.skill(losses, prediction.brier_losses(y, prevalence)),
        "calibration_slope": Score.average([s for s in slopes if np.isfinite(s.value)] or slopes),
    }


def _record_decisions(findings: Findings, model: str, y: Array, repeats: Sequence[Array]) -> None:
    tables = np.array([prediction.confusion(y, predicted) for predicted in repeats])
    scores = pl.DataFrame([prediction.decision_scores(counts) for counts in tables]).mean()
    # Together with the classes' sizes, these give the whole table away.
    people = tables[tables > 0].min()
    findings.add(scores.columns, model, scores.row(0), people=people)  # type: ignore[arg-type]


def _record_curves(
    findings: Findings, model: str, y: Array, predicted: Array, classes: Sequence[str]
) -> None:
    for code in prediction.scored_classes(predicted.shape[1]):
        truth, subset = (y == code, classes[code]) if classes else (y, "")
        if classes:
            curve = prediction.roc_curve(truth, predicted[:, code])
            rates, people = prediction.FALSE_POSITIVE_RATES, min(truth.sum(), (~truth).sum())
            findings.add("roc", model, curve, subset=subset, x=rates, people=people)
        if model == "default":
            groups = prediction.calibration_curve(truth, predicted[:, code])
            findings.add(
                "calibration",
                model,
                groups.observed,
                subset=subset,
                x=groups.predicted,
                low=groups.low,
                high=groups.high,
                people=groups.people,
                partition=f"groups {subset}",
            )


def _record_classes(
    findings: Findings, y: Array, repeat: Repeat, classes: Sequence[str]
) -> list[Score]:
    """What a mean over several classes would hide. Returns each class's calibration slope."""
    p, sizes, codes = repeat.models["default"], np.bincount(y), range(len(classes))
    pairs = {two: prediction.pair_auc(y, p, repeat.folds, *two) for two in combinations(codes, 2)}
    slopes = [prediction.calibration_slope(y == code, p[:, code]) for code in codes]
    for code, name in enumerate(classes):
        where = {"item": name, "people": sizes.min()}
        rest = prediction.folded_auc(y == code, p[:, code], repeat.folds)
        closest = min((pairs[two] for two in pairs if code in two), key=lambda score: score.value)
        add_score(findings, "class_auc", "default", rest, **where)
        add_score(findings, "closest_class_auc", "default", closest, **where)
        add_score(findings, "class_slope", "default", slopes[code], **where)
    hits = prediction.confusion(y, p).diagonal()
    lesser = np.minimum(hits, sizes - hits)
    people = np.where(lesser > 0, lesser, sizes)
    findings.add(
        "class_recall", "default", hits / sizes, item=classes, people=people, partition="hits"
    )
    findings.check(SEPARATION, np.min([score.low for score in pairs.values()]))
    return slopes


def record_predictions(
    findings: Findings, y: Array, repeats: Sequence[Repeat], classes: Sequence[str]
) -> None:
    """Scores every model, and checks `default`. A continuous outcome has no `classes`.

    Of two classes, the curves and decisions are the second's.
    """
    if len(classes) == 2:
        findings.facts["scored class"] = classes[1]
    repeats = [with_baseline(y, repeat) for repeat in repeats]
    main = "auc" if classes else "r_squared"
    sizes = np.bincount(y) if classes else np.array([len(y)])
    people = int(sizes.min())
    findings.add("patients", "real", sizes, item=classes or "", people=sizes, partition="classes")

    found: dict[str, dict[str, Score]] = {}
    for model in repeats[0].models:
        each = [_scores(y, repeat.models[model], repeat.folds) for repeat in repeats]
        found[model] = {key: Score.average([one[key] for one in each]) for key in each[0]}
        for metric, score in found[model].items():
            add_score(findings, metric, model, score, people=people)
        by_fold = [
            headline(y[rows], repeat.models[model][rows]).value
            for repeat in repeats
            for rows in (repeat.folds == fold for fold in np.unique(repeat.folds))
        ]
        findings.add("fold_sd", model, np.nanstd(by_fold, ddof=1), people=people)
        _record_curves(findings, model, y, repeats[0].models[model], classes)
        if classes:
            _record_decisions(findings, model, y, [repeat.models[model] for repeat in repeats])
    if classes:
        constant = np.tile(sizes / len(y), (len(y), 1))
        add_score(findings, "brier", "constant", Score.mean(prediction.brier_losses(y, constant)))
        _record_decisions(findings, "constant", y, [constant])
    gains = {model: found[model][main] - found["baseline"][main] for model in found}
    for model in (model for model in gains if model != "baseline"):
        add_score(findings, f"{main}_difference", model, gains[model], people=people)

    scores, slope = found["default"], found["default"]["calibration_slope"]
    findings.check(INFORMATION, people, people=people)
    findings.check(DISCRIMINATION if classes else EXPLAINED, scores[main].low)
    findings.check(BASELINE, gains["default"].high)
    by_class = _record_classes(findings, y, repeats[0], classes) if len(classes) > 2 else []
    # Classes that are told apart without fail have no slope: the Brier score judges them.
    if not (classes and np.isnan(slope.value) and scores[main].value > 0.999):
        # Opposite faults in two classes cancel in the mean.
        slopes = [slope, *(one for one in by_class if np.isfinite(one.value))]
        findings.check(CALIBRATION, np.max([(s.low - 1, 1 - s.high, 0) for s in slopes]))
        findings.check(CALIBRATION_PRECISION, slope.margin)
    if classes:
        findings.check(SKILL, scores["brier_skill"].value)


def record_weights(findings: Findings, stack: Tensors) -> None:
    findings.add("stack_weight", member_names(stack), stack["stack/weights"])  # type: ignore[arg-type]
