"""The sections that every predicting study's page has."""

from collections.abc import Sequence

import plotly.graph_objects as go
import polars as pl

from omoptwin.report import charts
from omoptwin.report.page import Figures, Section, Table
from omoptwin.report.scores import SUPERVISED

SCORES = {
    "auc": "AUC",
    "r_squared": "R²",
    "fold_sd": "SD over folds",
    "auc_difference": "AUC minus the baseline's",
    "r_squared_difference": "R² minus the baseline's",
    "rmse": "Root mean squared error",
    "stack_weight": "Weight in default",
}
PROBABILITIES = {
    "brier": "Brier score",
    "brier_skill": "Gain over a constant",
    "calibration_slope": "Calibration slope",
}
DECISIONS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}
CLASSES = {
    "class_auc": "AUC against the rest",
    "closest_class_auc": "AUC against the class most like it",
    "class_recall": "Recall",
    "class_slope": "Calibration slope",
}
MODELS = {
    "network": "network alone",
    "no_adversary": "default, no adversarial loss",
    "dtep": "DTEP (paper, no adversarial loss)",
    "relevance": "regression by relevance",
    "forest": "random forest",
    "wide_forest": "forest of weak splits",
    "svm": "SVM",
    "gcn": "GCN",
    "propagation": "label propagation",
    "spreading": "label spreading",
    "constant": "the same for everyone",
}
DRAWN = ["default", "network", "paper", "baseline"]


def worded(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("model").replace(MODELS))


def with_diagonal(figure: go.Figure | None, ends: Sequence[float] = (0, 1)) -> go.Figure | None:
    """Marks where the two axes agree."""
    if figure:
        line = {"color": "#999999", "dash": "dot", "width": 1}
        figure.add_shape(type="line", x0=ends[0], y0=ends[0], x1=ends[1], y1=ends[1], line=line)
        figure.update_layout(width=560, height=420)
    return figure


def _scores(figures: Figures, labels: dict[str, str]) -> Table | None:
    rows = pl.concat([figures.rows(metric) for metric in labels])
    return charts.table(worded(rows), "model", "metric", corner="Model", labels=labels, decimals=3)


def performance_sentence(figures: Figures) -> str:
    metric = "auc" if figures.rows("auc").height else "r_squared"
    ours = charts.estimate(figures.one(metric, model="default"), decimals=3)
    simple = [figures.one(metric, model=model)["value"] for model in SUPERVISED]
    best = charts.number(None if None in simple else max(simple), decimals=3)
    mean = ", as a mean over the classes," if figures.rows("class_auc").height else ""
    return (
        f"In cross-validation the model's {SCORES[metric]}{mean} is {ours}; "
        f"the best simple learner's is {best}."
    )


def prediction_sections(figures: Figures) -> list[Section]:
    roc, groups = (
        figures.rows("roc").filter(pl.col("model").is_in(DRAWN)),
        figures.rows("calibration"),
    )
    by = "subset" if groups["subset"].n_unique() > 1 else "model"
    roc = worded(roc.filter(model="default") if by == "subset" else roc)
    curve = charts.lines(groups.drop_nulls("value"), "Predicted", "Observed", by=by)
    if curve:
        curve.update_traces(mode="lines+markers", selector=lambda trace: bool(trace.name))
        values = pl.concat([groups["x"], groups["value"]]).drop_nulls().sort()
        with_diagonal(curve, (values[0], values[-1]))
    scored = figures.facts.get("scored class")
    whose = f"are those of the class '{scored}'" if scored else "are means over the classes"
    sensitivity = f"Sensitivity for '{charts.plain(scored)}'" if scored else "Sensitivity"
    classes = figures.rows(*CLASSES)
    return [
        Section(
            "Prediction",
            "Cross-validated, with 95% intervals. The default model stacks the learners that have "
            "a weight. The baseline is, in each fold, whichever of regression, the forest and "
            "boosting did best in the other folds. Differences from it are paired. "
            "Where the three are close, that choice is luck: compare with each of them too.",
            [
                _scores(figures, SCORES),
                charts.table(classes, "item", "metric", corner="Class", labels=CLASSES, decimals=3),
                with_diagonal(charts.lines(roc, "False positive rate", sensitivity, by=by)),
            ],
        ),
        Section(
            "Calibration",
            "Whether predictions can be taken at face value. Groups of patients should lie on "
            "the diagonal, and the slope near 1; below 1, predictions are too extreme. A lower "
            "Brier score is better. Groups with few events are masked.",
            [_scores(figures, PROBABILITIES), curve],
        ),
        Section(
            "Decisions",
            "Each patient is given their most probable class. Where a class is rare, giving "
            "everyone the same class is accurate too: choose your own threshold on the "
            f"probabilities. Precision, recall and F1 {whose}.",
            [_scores(figures, DECISIONS)],
        ),
    ]
