"""The page of a `labels` study."""

from dataclasses import replace

import plotly.graph_objects as go
import polars as pl

from omoptwin.config.labels import Labels
from omoptwin.report import charts
from omoptwin.report.page import Figures, Page, Section, Table
from omoptwin.report.prediction import (
    performance_sentence,
    prediction_sections,
    with_diagonal,
    worded,
)
from omoptwin.report.privacy import privacy_section

SMALL_GAIN = 0.01
FEWEST_TO_ADVISE = 25
"""Charts of the rarest class."""
LIMITS = [
    "The scores are measured on the labelled charts. They hold for the rest only if the labelled "
    "ones were chosen at random; charts picked from to_label.parquet are harder than most.",
    "Held-out charts lend the graph their features, but never their labels.",
    "A feature that was recorded because of the class, such as its treatment, inflates the scores.",
    "The labels of generated rows are the classifier's own, and no evidence about real patients. "
    "The privacy audit covers their features, not their label.",
    "predictions.parquet, to_label.parquet, graph.parquet and the private folder are "
    "patient-level data.",
]


def _advice(figures: Figures) -> str:
    gain = figures.one("last_doubling")
    rarest = figures.rows("patients").select(pl.col("value").fill_null(0).min()).item()
    if gain["value"] is None or gain["low"] is None or rarest < FEWEST_TO_ADVISE:
        return "There are too few labels to tell how much more of them would help."
    # A clear loss from more labels shows that the fits are erratic, not that the labels suffice.
    if gain["high"] < SMALL_GAIN and gain["value"] > -SMALL_GAIN:
        advice = "More labels are unlikely to help much"
    elif gain["low"] > 0:
        advice = "More labels are likely to help"
    else:
        advice = "It is unclear whether more labels would help"
    return f"{advice}: the last doubling changed the AUC by {charts.estimate(gain, decimals=3)}."


def _against(rows: pl.DataFrame, reference: str, measure: str) -> go.Figure | None:
    """A dot for each dimension: each generator's figure against that of the real rows."""
    real = rows.filter(model=reference).select("item", real="value")
    paired = rows.filter(pl.col("model") != reference).join(real, "item", maintain_order="left")
    paired = paired.with_columns(x="real").drop_nulls(["x", "value"]).sort("x")
    figure = charts.lines(paired, f"{measure}, real rows", f"{measure}, generated rows")
    for trace, part in zip(
        figure.data if figure else (), paired.partition_by("model"), strict=False
    ):
        trace.update(mode="markers", text=list(map(charts.plain, part["item"])), opacity=0.75)
    return with_diagonal(figure)


def _attack_table(
    figures: Figures, attack: str, corner: str, line: pl.Expr, head: pl.Expr
) -> Table | None:
    rows = figures.rows(f"{attack}_precision", f"{attack}_sensitivity")
    measure = pl.col("metric").str.strip_prefix(f"{attack}_").str.to_titlecase()
    rows = rows.with_columns(line=line, head=pl.format("{}{}", measure, head))
    return charts.table(rows, "line", "head", corner=corner)


def _generator_sections(figures: Figures) -> list[Section]:
    x, kept = pl.col("x").cast(pl.Int64), {"association_kept": "Share of correlation kept"}
    return [
        Section(
            "Generated rows",
            "A dot for each category, and for each number being above its median. First how often "
            "it holds; then, for up to 12, how well it is predicted in held-out patients by a "
            "regression that learnt from real or from generated rows. Faithful rows lie on the "
            "diagonal. Independent columns are the simplest generator. This counts only if the "
            "privacy audit passes.",
            [
                _against(figures.rows("dimension_probability"), "training", "Frequency"),
                _against(figures.rows("dimension_prediction"), "real", "F1"),
                charts.table(figures.rows(*kept), "metric", "model", labels=kept, decimals=2),
            ],
        ),
        privacy_section(figures),
        Section(
            "Disclosure",
            "Presence: an attacker claims that a patient was trained on when a generated row "
            "differs in few dimensions; a precision of 0.5 is chance. Attributes: the attacker "
            "knows some features and reads the rest from the nearest generated rows. Only doing "
            "better on training than on held-out patients is a leak.",
            [
                _attack_table(
                    figures,
                    "presence",
                    "Presence",
                    pl.format("{}: within {}", "model", x),
                    pl.lit(""),
                ),
                _attack_table(
                    figures,
                    "attribute",
                    "Attributes",
                    pl.format("{}: {} known, {} nearest", "model", x, "item"),
                    pl.format(", {}", "subset"),
                ),
            ],
        ),
    ]


def _gap_sections(figures: Figures) -> list[Section]:
    return [
        Section(
            f"Density gap ({model})",
            "The classifier's last layer as a t-SNE map, from the start of training (top) to its "
            "end. These are the charts that it learnt from, so classes move apart even if their "
            "labels are noise: only the cross-validated scores are evidence. The paper's generator "
            "aims at the gap between the classes; ours imitates real rows. Compare maps within a "
            "line only. Grey cells are masked.",
            [charts.maps(rows, by="subset", columns=rows["subset"].n_unique() // 3 or 1)],
        )
        for (model,), rows in figures.rows("density_gap")
        .partition_by("model", as_dict=True)
        .items()
    ]


def report(settings: Labels, figures: Figures) -> Page:
    graph = {
        "edges": "Edges",
        "isolated": "Patients without an edge",
        "neighbour_recall": "True neighbours found",
        "selection_auc": "AUC of telling labelled charts from the rest",
    }
    curve = charts.lines(figures.rows("learning_curve"), "Labelled charts", "AUC")
    rates = worded(figures.rows("label_rate")).with_columns(low=pl.lit(None, pl.Float64))
    scores, *others = prediction_sections(figures)
    if steps := figures.facts.get("paper steps"):
        note = (
            f"At this effort, paper is trained for only {steps} steps, so its figures on this "
            "page understate the published method. Use effort: full to judge it."
        )
        scores = replace(scores, blocks=[note, *scores.blocks])
    sections = [
        scores,
        *others,
        Section(
            "Would more labels help?",
            "The cross-validated model, and the same with a half and a quarter of its labels, on "
            "the same charts. The curve shows one draw of them; the last doubling is a mean over "
            "several. To label more, see to_label.parquet: it ranks the charts that the model "
            "doubts most, spread over the graph.",
            [
                _advice(figures),
                curve and curve.update_traces(mode="lines+markers", selector={"name": "default"}),
                charts.lines(rates, "Patients labelled, %", "AUC on a fifth of the charts"),
            ],
        ),
        Section(
            "Charts and graph",
            "The labelled charts by class, and the graph of nearest neighbours. A patient without "
            "an edge is left out of the embedding, but is still scored.",
            [
                charts.table(
                    figures.rows("patients"),
                    "item",
                    "metric",
                    corner=settings.label,
                    labels={"patients": "Labelled charts"},
                ),
                charts.table(
                    figures.rows(*graph),
                    "metric",
                    "model",
                    labels={**graph, "real": ""},
                    percent={"neighbour_recall"},
                ),
            ],
        ),
        *_gap_sections(figures),
        *_generator_sections(figures),
    ]
    question = f"Can we classify everyone's '{settings.label}' from the labelled charts?"
    return Page(question, f"{performance_sentence(figures)} {_advice(figures)}", sections, LIMITS)
