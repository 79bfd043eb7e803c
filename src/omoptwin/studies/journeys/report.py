"""The shareable page: first what a monitor relies on, then how real the twins look."""

from textwrap import shorten

import plotly.graph_objects as go
import polars as pl
from plotly.subplots import make_subplots

from omoptwin.config.journeys import Journeys
from omoptwin.report import charts
from omoptwin.report.page import Figures, Page, Section, Table
from omoptwin.report.privacy import privacy_section

MOST_PANELS = 24
LABELS = {
    "brier": "Brier score (lower is better)",
    "brier_ratio": "Brier score over the logistic model's",
    "risk_auc": "AUC",
    "observed_expected": "Observed over expected (ideally 1)",
    "calibration_slope": "Calibration slope (ideally 1)",
    "reason_observed_expected": "Observed over expected",
    "reason_auc": "AUC",
    "mape": "Error of the median",
    "mape_mean": "Of the mean, as in the paper",
    "mape_optimal": "Of the point that minimises it",
    "last_visit_coverage": "Inside the 90% interval",
    "next_error_overall": "Error, relative to carrying forward",
    "coverage_overall": "Inside the 90% band",
    "coverage_ties_shared": "The same, ties at the edges shared out",
    "next_error_ratio": "Error, relative to carrying forward",
    "coverage": "Inside the 90% band",
    "detection_auc": "Boosted trees, AUC",
    "gru_auc": "GRU, AUC",
    "gru_pr_auc": "GRU, PR-AUC",
    "gru_f1": "GRU, F1",
    "length_ks": "KS distance of the number of visits",
    "association_error": "Mean difference of associations",
    "frechet_summaries": "Fréchet distance, summaries",
    "frechet_encoder": "Fréchet distance, encoder states",
    "alpha_95": "Inside the real 95% ball",
    "alpha_precision": "Alpha-precision",
    "beta_recall": "Beta-recall",
    "next_step_loss": "Next-step loss on real patients",
    "median": "baseline: median",
    "boosting": "baseline: boosting",
    "tuned boosting": "baseline: tuned boosting",
    "no_auxiliary": "paper, no auxiliary",
    "timegan": "TimeGAN",
}
PERCENT = {
    "mape",
    "mape_mean",
    "mape_optimal",
    "last_visit_coverage",
    "alpha_95",
    "missing",
    "ending",
}
PERCENT |= {"coverage", "coverage_overall", "coverage_ties_shared", "share"}
LIMITS = [
    "Risks hold for patients like these, under the same protocol and schedule of visits.",
    "A risk is a forecast, not an effect: it does not say what would keep a patient in the study.",
    "Drop-out is the chance that a visit is the last. Its day is not modelled.",
    "Completion and censoring compete with drop-out. Name the endings of patients who are still "
    "in the study under dropout.ongoing, or their journeys count as finished.",
    "Twins keep within the values, the number of visits and the duration seen in training.",
    "Twins of real patients, and the watch list, are patient-level data. Only fully generated "
    "patients are covered by the privacy audit.",
]
UNFINISHED = (
    "Some patients are still in the study, so what is scored is the number of visits, and the "
    "drop-out within the horizon, before the data end. The watch list forecasts to the journey's "
    "true end: its last_visit, that interval and dropout_risk_horizon run higher, and are not "
    "scored. Its dropout_risk, before the next visit, is scored."
)


def _table(
    figures: Figures, *metrics: str, down: str = "metric", across: str = "model", **equal: str
) -> Table | None:
    rows = pl.concat(figures.rows(metric, **equal) for metric in metrics)
    # A user's measure may be called "brier": only the project's own names are reworded.
    named = rows.with_columns(pl.col("metric", "model").replace(LABELS))
    return charts.table(named, down, across, percent={LABELS.get(m, m) for m in PERCENT})


def _panels(rows: pl.DataFrame, x: str, y: str, shape: str = "linear") -> go.Figure | None:
    """A small chart of curves for each subset."""
    drawn = {
        name: chart
        for (name,), part in list(rows.partition_by("subset", as_dict=True).items())[:MOST_PANELS]
        if (chart := charts.lines(part, x, y, shape=shape))
    }
    if not drawn:
        return None
    lines, titles = (
        -(-len(drawn) // 3),
        [charts.plain(shorten(n, 36, placeholder="…")) for n in drawn],
    )
    height = 130 + 190 * lines
    figure = make_subplots(
        lines, 3, subplot_titles=titles, vertical_spacing=65 / height, x_title=x, y_title=y
    )
    for index, chart in enumerate(drawn.values()):
        chart.update_traces({"showlegend": index == 0}, lambda trace: trace.name)
        figure.add_traces(chart.data, index // 3 + 1, index % 3 + 1)
    charts.styled(figure, height=height).update_annotations(font_size=13)
    return figure.update_layout(margin={"t": 70, "l": 80, "b": 70}, legend_y=1 + 28 / height)


def _from_zero(chart: go.Figure | None) -> go.Figure | None:
    return None if chart is None else chart.update_yaxes(rangemode="tozero")


def _calibration(figures: Figures) -> go.Figure | None:
    rows = figures.rows("calibration").drop_nulls("value")
    chart = charts.lines(rows, "Predicted risk", "Observed share")
    if chart:
        ideal = [0, rows["x"].max()]
        chart.update_traces({"mode": "lines+markers"}, lambda trace: trace.name)
        chart.add_scatter(
            x=ideal, y=ideal, name="ideal", mode="lines", line={"color": "#777777", "width": 1}
        )
    return chart


def _monitoring(settings: Journeys, figures: Figures) -> list[Section]:
    event = figures.facts["event"]
    ongoing = figures.facts["journeys"] == "ongoing"
    horizon = figures.one("horizon_observed_expected", model="default")
    within = (
        f"Within {settings.horizon} visits{' and before the data end' if ongoing else ''}, "
        "observed over expected drop-out is "
        f"{charts.estimate(horizon)}, and the AUC is "
        f"{charts.estimate(figures.one('horizon_auc', model='default'))}."
    )
    return [
        Section(
            f"Risk of {event} before the next visit",
            "After each visit of a patient whom the model never saw, the risk that it was their "
            "last. The baselines are a logistic hazard model on the same columns, and one constant "
            "risk for all. A calibrated curve follows the diagonal. Events to learn from: "
            f"{charts.estimate(figures.one('events'))}.",
            [
                _table(
                    figures,
                    "brier",
                    "brier_ratio",
                    "risk_auc",
                    "observed_expected",
                    "calibration_slope",
                ),
                _calibration(figures),
                within if horizon["metric"] else None,
            ],
        ),
        Section(
            "Reasons for dropping out",
            "Each reason is a competing risk. An AUC near 0.5 means that the watch list cannot "
            "tell who will leave for that reason.",
            [
                _table(
                    figures, "reason_observed_expected", "reason_auc", down="item", across="metric"
                )
            ],
        ),
        Section(
            "The last visit before the data end" if ongoing else "The last visit",
            "The mean absolute percentage error of the last visit's number, whatever ends the "
            "journey. The baselines are the median among patients who came as often, the paper's "
            "boosting on the averaged history, and boosting tuned for this very error. They learn "
            "from the scored patients, and boosting from at most 6,000 visits, so in a large "
            "study the twins have had more data. The chart "
            "follows the twins' median. An interval of whole visits holds more than 90%.",
            [
                UNFINISHED if ongoing else "The median and the interval are the watch list's.",
                _table(
                    figures,
                    "mape",
                    "mape_optimal",
                    "mape_mean",
                    "last_visit_coverage",
                    down="model",
                    across="metric",
                ),
                charts.lines(
                    figures.rows("mape_by_known"), "Visits known", "Mean absolute relative error"
                ),
            ],
        ),
        Section(
            "The next visit",
            "The twins' median, or likeliest category, against the value that was then measured. "
            "A relative error below 1 beats carrying the last value forward.",
            [
                _table(figures, "next_error_overall", "coverage_overall", "coverage_ties_shared"),
                _table(
                    figures,
                    "next_error_ratio",
                    "coverage",
                    down="item",
                    across="metric",
                    model="default",
                ),
            ],
        ),
        Section(
            "Looking further ahead",
            "The Jensen-Shannon distance between simulated and real values, some visits after the "
            "last one known. Two halves of the real patients (real) show what chance alone gives.",
            [charts.lines(figures.rows("look_ahead"), "Visits ahead", "Jensen-Shannon distance")],
        ),
    ]


def _realism(figures: Figures) -> list[Section]:
    shares = figures.rows("share").with_columns(item=pl.format("{}: {}", "subset", "item"))
    shares = shares.filter(
        pl.col("item").is_in(shares["item"].unique(maintain_order=True)[:60].to_list())
    )
    return [
        Section(
            "Can twins be told from patients?",
            "These twins start from static columns alone. Classifiers that cannot tell them from "
            "real journeys score 0.5. The copula draws each visit without regard to the others.",
            [_table(figures, "detection_auc", "gru_auc", "gru_pr_auc", "gru_f1")],
        ),
        Section(
            "Distance from real journeys",
            "Half of the patients against the other half (real), or against that half's twins: a "
            "generator should score as real does. The encoder is the default model's own, which "
            "favours it. The next-step loss is that of a GRU taught by real or generated patients.",
            [
                _table(
                    figures,
                    *("association_error", "frechet_summaries", "frechet_encoder"),
                    *("alpha_95", "alpha_precision", "beta_recall", "next_step_loss"),
                )
            ],
        ),
        Section(
            "Lengths and endings",
            "How many visits journeys have, and how they end. A gap in a curve is a masked count.",
            [
                _from_zero(
                    charts.lines(
                        figures.rows("length"), "Number of visits", "Share of patients", shape="hvh"
                    )
                ),
                _table(figures, "length_ks"),
                _table(figures, "ending", down="item"),
            ],
        ),
        Section(
            "Values",
            f"Over all visits. The outer bins hold the tails. Gaps are in {figures.facts['time']}.",
            [
                _from_zero(_panels(figures.rows("density"), "Value", "Share of visits", "hvh")),
                charts.dots(shares, "Share of visits"),
            ],
        ),
        Section(
            "Missing values",
            "The share of visits at which a measure is empty.",
            [_table(figures, "missing", down="item")],
        ),
        Section(
            "Course over the visits",
            "Means among those who still attend, with the real mean's 95% interval. Then each "
            "measure's correlation with its own value at the visit before.",
            [
                _panels(figures.rows("course"), "Visit", "Mean"),
                charts.dots(figures.rows("persistence"), "Correlation with the visit before"),
            ],
        ),
        Section(
            "Associations",
            "Pearson's r between numbers, the correlation ratio between a number and a category, "
            "and Theil's U of the row given the column between categories.",
            [
                charts.maps(
                    figures.rows("association").filter(pl.col("model") != "copula"),
                    across="subset",
                    limits=(-1, 1),
                    columns=2,
                )
            ],
        ),
        Section(
            "Map of journeys",
            "The encoder's last states under t-SNE, as shares of patients. A generator should fill "
            "the tiles that real patients fill. Grey tiles are masked, and the axes mean nothing.",
            [charts.maps(figures.rows("tsne"))],
        ),
    ]


def report(settings: Journeys, figures: Figures) -> Page:
    def said(metric: str, model: str = "default", percent: bool = False) -> str:
        return charts.estimate(figures.one(metric, model=model), percent)

    event = "drop-out" if figures.facts["event"] == "drop-out" else "the journey's end"
    ongoing = figures.facts["journeys"] == "ongoing"
    visits = "visits before the data end" if ongoing else "visits"
    answer = (
        f"In patients whom the model never saw, the risk of {event} before the next visit has an "
        f"AUC of {said('risk_auc')}; a logistic model has {said('risk_auc', 'logistic')}. The "
        f"forecast number of {visits} is off by {said('mape', percent=True)} on average."
    )
    if ongoing:
        answer += " The watch list's forecast of the last visit is longer, and is not scored."
    sections = [*_monitoring(settings, figures), *_realism(figures), privacy_section(figures)]
    unnamed = "No 'dropout' setting says how journeys ended, so no ending is called a drop-out."
    limits = LIMITS if settings.dropout else [unnamed, *LIMITS]
    limits = [UNFINISHED, *limits] if ongoing else limits
    return Page(
        "How will a patient's visits go on, and who will drop out?", answer, sections, limits
    )
