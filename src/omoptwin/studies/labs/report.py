"""The page of a `labs` study."""

from pathlib import Path

import polars as pl
from plotly.graph_objects import Figure

from omoptwin.config.labs import Labs
from omoptwin.report.charts import dots, estimate, lines, maps, number, styled, table
from omoptwin.report.page import Figures, Page, Section, Table, Widget
from omoptwin.report.privacy import privacy_section
from omoptwin.studies.labs.checks import SUPPORT
from omoptwin.studies.labs.report_experiments import experiment_sections

SCORES = {
    "classifier_auc": "Classifier AUC (0.5 is best)",
    "frechet": "Fréchet distance",
    "frechet_mean": "… from the means",
    "frechet_covariance": "… from the covariances",
    "mmd": "Squared MMD",
    "coverage_hit": "Coverage: hit",
    "coverage_missed": "Coverage: missed",
    "coverage_wrong": "Coverage: wrong",
    "out_of_range": "Series out of range",
    "mlp_mse": "Forecast MSE, MLP",
    "mlp_mae": "Forecast MAE, MLP",
    "linear_mse": "Forecast MSE, linear",
    "linear_mae": "Forecast MAE, linear",
}
SHARES = {"coverage_hit", "coverage_missed", "coverage_wrong", "out_of_range", "clinical_range"}
RANKING = {
    "ranking_exposed": "Exposed series",
    "ranking_mean_exposed": "Mean, exposed",
    "ranking_mean_unexposed": "Mean, others",
    "ranking_ks_statistic": "KS statistic",
    "ranking_p_adjusted": "Adjusted p",
    "ranking_selected": "Selected",
}
SAMPLING = {"irregular": "daily means", "regular": "consecutive daily means", "each": "values"}


def _answer(figures: Figures) -> str:
    auc = figures.one("classifier_auc", model="default")
    answer = "There are too few held-out series to set simulated ones against."
    if auc["value"] is not None:
        answer = (
            f"A classifier tells simulated series from held-out ones with an AUC of "
            f"{estimate(auc)}, where 0.5 is chance."
        )
    real = figures.rows("difference", model="held-out").drop_nulls("value")
    if real.height and figures.rows("explorer_drug").height:
        first = real.row(0, named=True)
        simulated = figures.one("difference", model="default", item=first["item"])
        answer = (
            f"With {first['item']}, simulated series differ from the others by "
            f"{estimate(simulated)} {figures.facts['unit']} on average, and held-out patients' by "
            f"{estimate(first)}: an association, not an effect. {answer}"
        )
    return answer


def _explorer(figures: Figures, value: str) -> Widget | None:
    drugs = figures.rows("explorer_drug")["item"].to_list()
    if not drugs:
        return None
    edges = pl.col("low", "value", "high").round_sig_figs(4)
    bands = figures.rows("explorer_band").group_by("item", maintain_order=True).agg(edges)
    changes = []
    for name in drugs:
        change = figures.one("change", item=name)
        known = f"the value changed by {estimate(change)} from before to after its start"
        unknown = "too few patients started it during a series to show a change"
        changes.append(f"Within patients, {name}: {unknown if change['value'] is None else known}.")
    data = {
        "drugs": drugs,
        "bands": bands.drop("item").rows(),
        "support": figures.rows("explorer_support")["value"].to_list(),
        "enough": SUPPORT,
        "changes": changes,
        "layout": styled(Figure(), "Place in the series", value).to_plotly_json()["layout"],
    }
    data["layout"]["showlegend"] = True
    return Widget((Path(__file__).parent / "explorer.js").read_text(), data)


def _ranking(figures: Figures) -> Table | None:
    ranking = table(figures.rows(*RANKING), "item", "metric", corner="Drug", labels=RANKING)
    if ranking is None:
        return None
    words = {number(1): "yes", number(0): "no"}
    rows = [
        [*row[:-2], "< 1e-300" if row[-2] == "0" else row[-2], words.get(row[-1], row[-1])]
        for row in ranking.rows
    ]
    return Table(ranking.header, rows)


def _drug_sections(figures: Figures, value: str) -> list[Section]:
    differences = figures.rows("difference", "difference_alone").filter(pl.col("model") != "copula")
    by_drug = figures.rows("drug_map").with_columns(panel=pl.format("{}: {}", "model", "subset"))
    by_drug = by_drug.with_row_index().sort(pl.min("index").over("subset"), "index")
    return [
        Section(
            "Drug explorer",
            "Tick drugs to see the median and the middle 80% of simulated series. It shows what "
            "patients on those drugs look like, not what the drugs do: the sickest get the most "
            "treatment. The change within patients is nearer to an effect, but also holds "
            "regression to the mean and the course of the illness.",
            [_explorer(figures, value)],
        ),
        Section(
            "Differences by drug and condition",
            "The simulated difference (default) should match that of the series that the model "
            "saw (real), and lie within the 95% interval of held-out series.",
            [
                dots(differences.filter(metric=metric), title, reference=0)
                for metric, title in (
                    ("difference", "Mean with it, less the mean of all other series"),
                    ("difference_alone", "Mean with this drug alone, less that with none"),
                )
            ],
        ),
        Section(
            "Change within patients",
            "Among patients who started the drug during a series: the mean after the start less "
            "the mean before it, with its 95% interval. Its sign can be the opposite of the above.",
            [dots(figures.rows("change"), f"Change in {value}", reference=0)],
        ),
        Section(
            "Drug ranking",
            "The Kolmogorov-Smirnov statistic compares the series' means with and without the "
            "drug, among training and validation people. The p-values are from one series per "
            "person, with Holm's correction.",
            [_ranking(figures)],
        ),
        Section(
            "Mean and SD by drug",
            "The share of each drug's series in each tile. Grey tiles hold too few patients.",
            [maps(by_drug, "Mean of the series", "SD", by="panel", columns=4)],
        ),
    ]


def _fidelity_sections(figures: Figures, value: str) -> list[Section]:
    order = pl.col("metric").replace_strict(list(SCORES), range(len(SCORES)))
    scores = figures.rows(*SCORES).sort(order, maintain_order=True)
    return [
        Section(
            "Against held-out series",
            "Every column is scored against people whom no model saw. Real is the training series: "
            "the best that can be expected. The Gaussian copula is the simple alternative. "
            "Forecasters predict a series' last value, and are trained on that column's series.",
            [table(scores, "metric", "model", labels=SCORES, percent=SHARES)],
        ),
        Section(
            "Distribution of the values",
            "The curves should lie on each other; the outer bins hold the tails. The bands are "
            "one SD either side of the mean.",
            [
                lines(figures.rows("density"), value, "Share of values"),
                lines(figures.rows("trajectory"), "Place in the series", value),
                table(
                    figures.rows("clinical_range"),
                    "item",
                    "model",
                    corner="Share of values",
                    percent=SHARES,
                ),
            ],
        ),
        Section(
            "Mean and SD of each series",
            "The share of series in each tile; grey tiles hold too few patients to show. Coverage, "
            "in the table above, is the share of held-out series in tiles that a sample of equal "
            "size hits or misses, and the share of that sample in tiles with no held-out series.",
            [maps(figures.rows("map"), "Mean of the series", "SD", columns=4)],
        ),
        privacy_section(figures),
    ]


def report(settings: Labs, figures: Figures) -> Page:
    lab, unit = figures.facts["lab"], figures.facts["unit"]
    value = f"{lab} ({unit})" if unit and len(lab) < 30 else unit or "Value"
    with_drugs = figures.rows("explorer_drug").height > 0
    low, high = settings.percentiles
    limits = [
        f"A series is the first {settings.length} {SAMPLING[settings.sampling]} of a stay. Shorter "
        "stays are left out, so these patients are sicker than most. Time between values is not "
        "modelled.",
        f"Series with a value outside percentiles {low:g} to {high:g} are left out, dangerous "
        "episodes among them. The model never simulates such values.",
    ]
    if with_drugs:
        limits.append(
            "A drug counts when its era overlaps the series, even if it was started because of "
            "the values. Switching a drug on changes the kind of patient; it predicts no response."
        )
    elif settings.drugs and not settings.data:
        tested = figures.rows(*RANKING).height
        cause = "differed significantly" if tested else "had enough patients to be tested"
        limits.append(f"No drug {cause}, so the model is not conditioned on drugs.")
    known = {"lab", "unit", "candidates", "surveyed"}
    limits += [f"{k[:1].upper()}{k[1:]}: {v}." for k, v in figures.facts.items() if k not in known]
    return Page(
        f"What does {lab} look like in patients{' on these drugs' if with_drugs else ' here'}?",
        _answer(figures),
        [
            *_drug_sections(figures, value),
            *_fidelity_sections(figures, value),
            *experiment_sections(figures),
        ],
        limits,
    )
