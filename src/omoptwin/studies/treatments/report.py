"""The page of a `treatments` study."""

import plotly.graph_objects as go
import polars as pl

from omoptwin.config.treatments import Treatments
from omoptwin.report import charts
from omoptwin.report.page import Block, Figures, Page, Section, Table
from omoptwin.report.prediction import performance_sentence, prediction_sections, worded

NAMED_IN_ANSWER = 4
LIMITS = [
    "An adjusted effect is causal only if every common cause of treatment and outcome is among "
    "the features. No check can show that.",
    "Features must be known before treatment, and treatments must begin before the outcome. "
    "Patients who die early have had no time to be treated, which flatters any treatment.",
    "Each effect holds the other treatments as they were given. What a treatment does by leading "
    "to another is not counted.",
    "Intervals are for one treatment at a time: of twenty that do nothing, one will seem to.",
    "A single patient's difference has no interval, and is much less certain than the average.",
]


def _decimals(figures: Figures) -> int | None:
    """A difference in risk has three; one in the outcome's own unit, as many as it needs."""
    return 3 if figures.facts["outcome"] == "binary" else None


def _effects_table(settings: Treatments, figures: Figures) -> Table:
    def cell(metric: str, name: str, *, percent: bool = False) -> str:
        return charts.estimate(figures.one(metric, item=name), percent)

    def difference(metric: str, name: str, model: str) -> str:
        row = figures.one(metric, model=model, item=name)
        return charts.estimate(row, decimals=_decimals(figures))

    rows = [
        [
            name,
            cell("treated", name, percent=True),
            difference("crude_difference", name, "real"),
            "withheld"
            if f"withheld {name}" in figures.facts
            else difference("effect", name, "default"),
            cell("supported", name, percent=True),
            cell("effective_size", name),
        ]
        for name in settings.treatments
    ]
    header = ["Treatment", "Given to", "Unadjusted difference", "Adjusted effect"]
    return Table([*header, "Seen both ways", "Effective size"], rows)


def _withheld(settings: Treatments, figures: Figures) -> list[str]:
    names: dict[str, list[str]] = {}
    for name in settings.treatments:
        if reason := figures.facts.get(f"withheld {name}"):
            names.setdefault(reason, []).append(name)
    return [f"Withheld for {', '.join(each)}. {reason}" for reason, each in names.items()]


def _effects_chart(figures: Figures, unit: str) -> go.Figure | None:
    adjusted = figures.rows("effect").filter(model="default")
    crude = figures.rows("crude_difference").filter(
        pl.col("item").is_in(adjusted["item"].implode())
    )
    rows = pl.concat([adjusted, crude.with_columns(model=pl.lit("unadjusted"))])
    figure = charts.dots(rows, f"With minus without, {unit}", reference=0)
    return figure and figure.update_traces(name="adjusted", selector={"name": "default"})


def _overlap(figures: Figures) -> list[Block | None]:
    rows = figures.rows("propensity").with_columns(line=pl.format("{}, {}", "item", "subset"))
    rows = rows.with_columns(bin=(100 * pl.col("x") - 5).round().cast(pl.Int64))
    rows = rows.with_columns(bin=pl.format("{} to {}%", "bin", pl.col("bin") + 10))
    return [charts.table(rows, "line", "bin", corner="Chance of treatment", percent={"propensity"})]


def _balance(figures: Figures) -> list[Block | None]:
    return [
        charts.dots(rows, f"Standardised difference, with minus without {name}", reference=0)
        for (name,), rows in figures.rows("balance").partition_by("subset", as_dict=True).items()
    ]


def _table_one(figures: Figures, groups: list[str]) -> Table:
    found = figures.rows("share", "mean", "sd").iter_rows(named=True)
    cells = {(row["metric"], row["subset"], row["item"]): row for row in found}

    def cell(subset: str, item: str) -> str:
        if share := cells.get(("share", subset, item)):
            return charts.estimate(share, percent=True)
        mean, spread = (charts.estimate(cells[metric, subset, item]) for metric in ("mean", "sd"))
        return mean if mean == "masked" else f"{mean} ± {spread}"

    sizes = [charts.estimate(row) for row in figures.rows("patients").reverse().to_dicts()]
    # A continuous outcome has one count, of everyone.
    rows = [
        ["Patients", *(sizes if len(sizes) == 2 else [f"about half of {sizes[0]}", "the rest"]), ""]
    ]
    for test in figures.rows("p_value").iter_rows(named=True):
        tiny = test["value"] is not None and test["value"] < 0.001
        p, item = "< 0.001" if tiny else charts.estimate(test), test["item"]
        rows.append([item, cell("with", item), cell("without", item), p])
    return Table(["", *groups, "p"], rows)


def _answer(figures: Figures, outcome: str) -> str:
    effects = figures.rows("effect").filter(model="default")
    if effects.is_empty():
        return "No treatment's effect can be estimated from these patients."
    clearest = effects.sort(-pl.col("value").abs() / (pl.col("high") - pl.col("low")))
    what, decimals = f"'{outcome}'", None
    if figures.facts["outcome"] == "binary":
        what, decimals = f"the risk of {what}, in percentage points,", 1
        clearest = clearest.with_columns(pl.col("value", "low", "high") * 100)
    first, *others = clearest.head(NAMED_IN_ANSWER).to_dicts()
    named = "".join(
        f"; {row['item']} by {charts.estimate(row, decimals=decimals)}" for row in others
    )
    rest = " The other treatments are below." * (effects.height > NAMED_IN_ANSWER)
    return (
        f"If no confounder is unrecorded, {first['item']} changes {what} by "
        f"{charts.estimate(first, decimals=decimals)}{named}.{rest}"
    )


def report(settings: Treatments, figures: Figures) -> Page:
    binary, outcome = figures.facts["outcome"] == "binary", settings.outcome
    unit = "as a difference in risk" if binary else f"in units of {outcome}"
    thirds = figures.rows("difference_by_third")
    means = figures.rows("mean_difference", model="default").with_columns(subset=pl.lit("all"))
    labels = {"all": "Mean"} | {
        n: f"{n.capitalize()} third" for n in ("lowest", "middle", "highest")
    }
    groups = ["With the event", "Without"] if binary else ["Higher outcomes", "Lower outcomes"]
    sections = [
        Section(
            "Average effects",
            "The unadjusted difference mixes the treatment with who gets it. The adjusted effect "
            "is doubly robust and cross-fitted, with a 95% interval. It is for the patients seen "
            "both ways: those whose chance of the treatment lies between 2% and 98%. The effective "
            "size is that of the smaller group after weighting.",
            [
                _effects_table(settings, figures),
                *_withheld(settings, figures),
                _effects_chart(figures, unit),
            ],
        ),
        Section(
            "Differences between patients",
            "The model's prediction with a treatment minus that without, as predict gives it, in "
            "thirds of the patients. The mean should be near the adjusted effect. Some spread "
            "arises by chance, and from the risks themselves differing.",
            [
                charts.table(
                    pl.concat([means, thirds]),
                    "item",
                    "subset",
                    corner="Treatment",
                    labels=labels,
                    decimals=_decimals(figures),
                )
            ],
        ),
        *prediction_sections(figures),
        Section(
            "Reliance (Eff)",
            "How much the held-out loss rises when the model is told that nobody had a treatment. "
            "This is reliance, not benefit: it grows with how common a treatment is, and is as "
            "high for harm, or for a mere sign of illness, as for help.",
            [charts.dots(worded(figures.rows("eff")), "Rise in loss", reference=0)],
        ),
        Section(
            "Overlap",
            "Treated and untreated patients by their predicted chance of the treatment. An effect "
            "can be estimated only where both lines have patients.",
            _overlap(figures),
        ),
        Section(
            "Balance",
            "The features that differ most between treated and untreated patients. Weighting "
            "should bring each within about 0.1 of zero; in small groups, chance leaves more.",
            _balance(figures),
        ),
        Section(
            "Table 1",
            "Mean ± SD with the Mann-Whitney test, or a share with chi-squared or Fisher's. A "
            "continuous outcome is split at its median. These are associations, with no "
            "adjustment for the number of tests.",
            [_table_one(figures, groups)],
        ),
    ]
    limits = list(LIMITS)
    if left_out := figures.facts["unrecorded"]:
        limits.insert(1, f"Too often missing, and so not adjusted for: {left_out}.")
    if figures.facts.get("paper shortened"):
        limits.append("Below effort: full, paper is trained briefly and may understate the method.")
    answer = f"{_answer(figures, outcome)} {performance_sentence(figures)}"
    return Page(f"How do these treatments bear on '{outcome}'?", answer, sections, limits)
