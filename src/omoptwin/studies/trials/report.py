"""The page of a `trials` study."""

import json
from itertools import cycle
from typing import Any

import polars as pl

from omoptwin.config.trials import Trials
from omoptwin.report import charts
from omoptwin.report.page import Block, Figures, Page, Section, Table
from omoptwin.report.privacy import privacy_section
from omoptwin.studies.trials.drawing import draw_graph

EFFECTS = {
    "hazard_ratio": "Hazard ratio",
    "risk_ratio": "Risk ratio",
    "odds_ratio": "Odds ratio",
    "mean_difference": "Mean difference",
    "risk_difference": "Risk difference",
    "rmst_difference": "Restricted mean survival difference",
}
METHODS = {
    "real": "unadjusted",
    "default": "twin",
    "weighting": "inverse-odds weighting",
    "standardisation": "regression standardisation",
}
SCORES = {
    "boosted_auc": "Boosted classifier, AUC (0.5 is best; lower means copying)",
    "logistic_accuracy": "Logistic classifier, accuracy (0.5 is best)",
    "concordance": "Spearman concordance",
    "correlation_error": "Mean error of a Spearman correlation",
    "association_kept": "Share of the clear correlations' strength kept",
    "efficacy": "Outcome model trained on these rows, tested on real ones (AUC, or R²)",
}
FREQUENCIES = {
    "mae": "MAE",
    "rmse": "RMSE",
    "srmse": "Standardised RMSE",
    "r2": "R²",
    "correlation": "Correlation",
}
LIMITS = [
    "The effect carries over only if every covariate that modifies it, and that differs between "
    "trial and target, is conditioned on. No check can show this.",
    "Treatment, adherence, the control arm's care and the outcome's definition are the trial's.",
    "Censoring is taken to be independent of the event, given covariates and arm. Competing events "
    "count as censoring, which overstates risks.",
    "A small trial has little to say on effect modification. The twin then leans towards the "
    "trial's own effect, and the two independent estimates have wider intervals.",
    "Twins of the target keep its patients' values, and are patient-level data.",
]


def report(settings: Trials, figures: Figures) -> Page:
    main = next(name for name in EFFECTS if figures.rows(name).height)
    where = "the target's patients" if settings.target else "its own patients"
    sections = [
        _effects(settings, figures, main),
        _twins(figures, main),
        _curves(settings, figures),
        _overlap(figures),
        _modifiers(figures),
        Section(
            "Table 1",
            "Mean (standard deviation) or share, in the trial's arms, in the target within the "
            "trial's range, and in the first twin of each.",
            [_table_one(figures)],
        ),
        *_balance(figures),
        *_realism(figures),
        privacy_section(figures),
        _graph(settings, figures),
        _sensitivity(figures, main),
    ]
    return Page(
        f"What would this trial have shown in {where}?", _answer(figures, main), sections, LIMITS
    )


def _answer(figures: Figures, main: str) -> str:
    carried = figures.rows(main, model="default", subset="target")
    rows = carried if carried.height else figures.rows(main, model="default", subset="trial")

    who = "target's patients within the trial's range" if carried.height else "trial's patients"

    def listed(rows: pl.DataFrame) -> str:
        return ", ".join(f"{charts.estimate(row)} for arm {row['item']}" for row in rows.to_dicts())

    return (
        f"In the {who}, the twin gives a "
        f"{EFFECTS[main].lower()} (95% interval) of {listed(rows)}, against arm "
        f"{figures.facts['control']}. The trial itself, unadjusted, found "
        f"{listed(figures.rows(main, model='real'))}."
    )


def _axis(figures: Figures, main: str) -> dict[str, Any]:
    ratio = main.endswith("ratio")
    title = f"{EFFECTS[main]} against arm {figures.facts['control']}"
    return {"x": title, "reference": float(ratio), "log": ratio}


def _labelled(rows: pl.DataFrame, label: pl.Expr) -> pl.DataFrame:
    """With `label`, which also names the arm where there are several to compare."""
    several = rows["item"].n_unique() > 1
    return rows.with_columns(label=pl.format("{}, arm {}", label, "item") if several else label)


def _effects(settings: Trials, figures: Figures, main: str) -> Section:
    name = pl.format(
        "{}: {}", pl.col("subset").str.to_titlecase(), pl.col("model").replace(METHODS)
    )
    rows = _labelled(figures.rows(*EFFECTS), name)
    rows = pl.concat([rows.filter(metric=metric) for metric in EFFECTS])
    levels = figures.rows("arm_outcome").with_columns(label=name, item=pl.format("Arm {}", "item"))
    kind, horizon = figures.facts["kind"], figures.facts.get("horizon")
    level = f"Risk by time {horizon}" if horizon else "Risk" if kind == "binary" else "Mean"
    percent = {"risk_difference", *["arm_outcome"] * (kind != "continuous")}
    moved = horizon and settings.horizon and horizon != f"{settings.horizon:,.10g}"
    note = f"Not every arm was followed to your horizon, so risks and means are at time {horizon}."
    return Section(
        "The effect",
        "Marginal effects with 95% intervals. The twin's interval comes from refitting its outcome "
        "model to bootstraps of the trial and the target. Weighting and standardisation do not use "
        "the twin: they should agree with it within their own intervals."
        + (
            f" Risks and restricted means are at time {horizon}, in the trial's unit."
            * bool(horizon)
        ),
        [
            note if moved else None,
            charts.dots(rows.filter(metric=main), label="label", **_axis(figures, main)),
            charts.table(rows, "label", "metric", labels=EFFECTS, percent=percent),
            charts.table(levels, "label", "item", corner=level, percent=percent),
        ],
    )


def _twins(figures: Figures, main: str) -> Section:
    number = pl.format("twin {}", pl.col("x").cast(pl.Int64)).fill_null("median")
    name = pl.format("{}: {}", pl.col("subset").str.to_titlecase(), number)
    real = figures.rows(main, model="real").with_columns(label=pl.lit("The trial itself"))
    rows = pl.concat([real, figures.rows("twin_effect", "twin_median").with_columns(label=name)])
    return Section(
        "Each twin as a trial",
        "The unadjusted analysis of each twin cohort. These intervals hold only the chance of one "
        "simulation and narrow as the cohort grows, so quote the interval above.",
        [charts.dots(_labelled(rows, pl.col("label")), label="label", **_axis(figures, main))],
    )


def _curves(settings: Trials, figures: Figures) -> Section:
    who = pl.col("model").replace({"real": "trial", "default": "twins", "paper": "paper's twins"})
    rows = figures.rows("survival").with_columns(label=pl.format("{}, {}", "item", who))
    colours = dict(zip(rows["item"].unique(maintain_order=True), cycle(charts.OTHERS)))
    dashes, blocks = {"real": "solid", "default": "dash", "paper": "dot"}, []
    for (population,), part in rows.partition_by("subset", as_dict=True).items():
        figure = charts.lines(part, settings.time or "", f"Event-free: {population}", by="label")
        for label, arm, model in part.select("label", "item", "model").unique().rows():
            if figure:
                line = {"color": colours[arm], "dash": dashes[model]}
                figure.update_traces(line=line, selector={"name": charts.plain(label)})
        blocks.append(figure)
    return Section(
        "Kaplan-Meier curves",
        "By arm, with the twins pooled. The trial's own curves, with 95% bands, have a point only "
        "where ten events have passed, and the twins' should stay near them.",
        blocks,
    )


def _overlap(figures: Figures) -> Section:
    labels = {
        "effective_sample_size": "Effective size of the weighted trial",
        "unlike_trial": "Target patients who score above 99% of the trial",
    }
    rows = figures.rows(*labels)
    return Section(
        "Overlap",
        "How typical of the target each patient is, by the conditioning covariates. Where the "
        "target's curve runs to the right of the trial's, any method extrapolates.",
        [
            charts.lines(
                figures.rows("overlap"), "Log odds of being of the target", "Share", by="subset"
            ),
            charts.table(rows, "metric", "model", labels=labels, percent={"unlike_trial"}),
        ],
    )


def _modifiers(figures: Figures) -> Section:
    rows = figures.rows("modifier_chance").sort("value", descending=True).head(15)
    figure = charts.dots(rows, "Chance that it modifies the effect")
    return Section(
        "Effect modifiers",
        "The weight that the shrinkage gives each covariate as a modifier on its own. Correlated "
        "covariates share it, and a low value in a small trial rules nothing out.",
        [figure and figure.update_xaxes(range=[-0.02, 1.02])],
    )


def _table_one(figures: Figures) -> Table:
    twins = {"real": "", "default": "Twin of ", "paper": "Paper's twin of "}
    cells: dict[str, dict[str, str]] = {}
    for row in figures.rows("cohort_size", "mean", "sd", "share").to_dicts():
        head, text = (
            twins[row["model"]] + row["subset"],
            charts.estimate(row, row["metric"] == "share"),
        )
        line = cells.setdefault(row["item"] or "Patients", {})
        line[head] = f"{line[head]} ({text})" if row["metric"] == "sd" else text
    heads = sorted(cells["Patients"], key=lambda head: head.endswith("of target"))
    # A column's lines go together, also those that only the target has.
    columns = [name.partition(": ")[0] for name in cells]
    names = sorted(cells, key=lambda name: columns.index(name.partition(": ")[0]))
    lines = [[name, *(cells[name].get(head, "") for head in heads)] for name in names]
    return Table(["", *(head[0].upper() + head[1:] for head in heads)], lines)


def _balance(figures: Figures) -> list[Section]:
    def love(rows: pl.DataFrame, names: dict[str, str]) -> Block | None:
        named = rows.with_columns(label=pl.format("{} {}", "model", "subset").replace(names))
        return charts.dots(named, "Absolute standardised difference", by="label", reference=0.1)

    arms = {
        "real trial": "Trial",
        "default trial": "Twins of the trial",
        "default target": "Twins of the target",
    }
    cohorts = {
        "real target": "Trial against target",
        "weighting target": "Weighted trial against target",
        "default target": "Target's twins against target",
        "default trial": "Trial's twins against trial",
    }
    guide = "Below 0.1 counts as alike. Twins show their mean and range."
    return [
        Section(
            "Balance between arms",
            f"{guide} Small cohorts exceed it by chance.",
            [love(figures.rows("between_arms"), arms)],
        ),
        Section(
            "Balance between cohorts",
            f"{guide} The target's twins are given its values, so they should equal it exactly.",
            [love(figures.rows("between_cohorts"), cohorts)],
        ),
    ]


def _realism(figures: Figures) -> list[Section]:
    frequencies = figures.rows("frequency").with_columns(
        label=pl.format("{}, {}", pl.col("item").replace(FREQUENCIES), "subset")
    )
    scores = pl.concat([figures.rows(metric) for metric in SCORES])
    shifted = figures.one("shifted_accuracy")["value"]
    control = (
        "As a positive control, the logistic classifier tells the trial from the target's twins "
        f"with accuracy {shifted or 0:.2f}."
    )
    return [
        Section(
            "Do the twins resemble the trial?",
            "Beside the twins stand three yardsticks: a bootstrap of the real rows, which is as "
            "good as a score gets but copies patients; independent columns, which have no effect "
            "at all; and a Gaussian copula. A score that independent columns pass says little.",
            [
                charts.table(scores, "metric", "model", labels=SCORES, percent={"concordance"}),
                control if shifted else None,
                charts.table(frequencies, "label", "model", corner="Frequency tables"),
                charts.dots(
                    figures.rows("variable_accuracy"),
                    "Accuracy of a logistic classifier on one column",
                    reference=0.5,
                ),
            ],
        ),
        Section(
            "Correlations",
            "Spearman correlations in the trial and in its twins.",
            [charts.maps(figures.rows("spearman"), across="subset", limits=(-1, 1), columns=2)],
        ),
    ]


def _graph(settings: Trials, figures: Figures) -> Section:
    graph = json.loads(figures.facts["graph"])
    return Section(
        "The graph",
        "Columns are generated from the top down, each from its ancestors. All covariates point to "
        "the outcome, and the arm points to nothing else. An edge into a conditioning covariate "
        "from a generated one is reversed.",
        [
            draw_graph(**graph, arm=settings.arm, outcome=", ".join(settings.outcomes)),
            charts.table(
                figures.rows("suggested_edge"), "item", "subset", corner="Consider adding"
            ),
        ],
    )


def _sensitivity(figures: Figures, main: str) -> Section:
    words = {"percent": "% of the trial", "batch": " per batch", "epochs": " epochs"}
    label = pl.format("{}{}", pl.col("x").cast(pl.Int64), pl.col("subset").replace(words))
    rows = _labelled(figures.rows("sensitivity").sort("subset", "x"), label)
    return Section(
        "Sensitivity",
        "The headline effect after training again with one thing changed.",
        [charts.dots(rows, label="label", **_axis(figures, main))],
    )
