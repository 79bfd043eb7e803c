"""The part of the page that repeats the paper's experiments."""

import polars as pl

from omoptwin.report.charts import dots, lines, table
from omoptwin.report.page import Figures, Section

FRECHET = "Fréchet distance"
VARIANTS = {
    "variant_frechet": "Fréchet",
    "variant_mlp_mse": "MLP MSE",
    "variant_linear_mse": "Linear MSE",
}
FINALISTS = {"finalist_likelihood_loss": "Likelihood loss", "finalist_frechet": FRECHET}
PARTS = {
    "epoch_frechet": "total",
    "epoch_frechet_mean": "means",
    "epoch_frechet_covariance": "covariances",
}
COVERAGE = {"epoch_hit": "hit", "epoch_missed": "missed", "epoch_wrong": "wrong"}


def _labelled(figures: Figures, words: dict[str, str]) -> pl.DataFrame:
    """The rows of these metrics, with a `label` of the metric's words and the model."""
    label = pl.format("{}, {}", pl.col("metric").replace(words), "model")
    return figures.rows(*words).with_columns(label=label)


def _training(figures: Figures) -> list[Section]:
    switch = figures.rows("epoch_frechet", model="default", subset="likelihood")["x"].max()
    distances = lines(_labelled(figures, PARTS), "Epoch", FRECHET, by="label")
    coverage = lines(_labelled(figures, COVERAGE), "Epoch", "Share of series", by="label")
    for chart in filter(None, (distances, coverage)):
        chart.add_vline(switch, line={"color": "#777777", "dash": "dot", "width": 1})
    by_size = figures.rows("frechet_by_size")
    return [
        Section(
            "During training",
            "Scores on validation people, before the calibration. The default model learns by "
            "likelihood up to the dotted line and adversarially after it. Each phase keeps its "
            "best checkpoint.",
            [distances and distances.update_yaxes(rangemode="tozero"), coverage],
        ),
        Section(
            "Fréchet distance by sample size",
            "The mean and SD of ten draws against held-out series. Small samples inflate the "
            "distance of real and simulated series alike.",
            [lines(by_size, "Series drawn, as a multiple of the training series", FRECHET)],
        ),
        Section(
            "The search, and GP against LP",
            f"{figures.facts['candidates']} settings were trained briefly, and the best again in "
            "full with both penalties. Scores are on validation people, with their range over "
            "seeds; lower is better. A setting is the learning rate, the weight decay, the "
            "adversarial rate and the penalty's weight.",
            [
                table(
                    figures.rows(*FINALISTS), "item", "metric", corner="Finalist", labels=FINALISTS
                ),
                table(
                    figures.rows("penalty_frechet"),
                    "item",
                    "metric",
                    corner="All finalists",
                    labels={"penalty_frechet": FRECHET},
                ),
            ],
        ),
    ]


def experiment_sections(figures: Figures) -> list[Section]:
    variants = _labelled(figures, VARIANTS).sort("metric", maintain_order=True)
    augmentation, survey = figures.rows("augmentation"), figures.rows("survey")
    return [
        Section(
            "Which drugs to condition on",
            "One model for each grouping of drugs, scored on held-out people beside the real "
            "training series. Lower is better. Consecutive days are other series, so compare that "
            "row only within itself.",
            [table(variants, "item", "label", corner="Variant")],
        ),
        Section(
            "Exposures that the model never saw",
            "One model was trained without any single-drug series. As a drug's input moves from 0 "
            "to 1, which is no dose, its distance to held-out series on that drug alone should "
            "fall to that of the full model. Another was trained without the most frequent pair.",
            [
                lines(figures.rows("unseen_path"), "The drug's input", FRECHET, by="item"),
                table(figures.rows("unseen_frechet"), "item", "model", corner=FRECHET),
                table(
                    figures.rows("unseen_pair"), "item", "model", corner="Difference from no drug"
                ),
            ],
        ),
        Section(
            "Does augmentation help?",
            "Series of one subgroup were added to a forecaster's training data, a tenth as many as "
            "it had: simulated ones, with and without the percentile filter, or real ones again. "
            "Below 0, forecasts for that subgroup's held-out series improved. The 95% intervals "
            "leave out the randomness of training. Combinations were chosen on validation people.",
            [
                dots(augmentation.filter(subset=kind).drop_nulls("value"), title, reference=0)
                for kind, title in (
                    ("single", "Change in MSE, single drugs"),
                    ("combination", "Change in MSE, rare combinations"),
                )
            ],
        ),
        *_training(figures),
        Section(
            "Other labs at this site",
            "Series that each frequent lab would give, by length and sampling, over visits of any "
            f"kind of {figures.facts.get('surveyed')} of the people, rounded up to tens. "
            "Dispersion is a series' SD over its mean: the higher, the more there is to model.",
            [
                table(
                    survey.sort(pl.col("subset") == "Dispersion", maintain_order=True),
                    "item",
                    "subset",
                    corner="Lab",
                )
            ],
        ),
    ]
