"""The rules behind a `labs` verdict, beside the privacy audit's."""

from omoptwin.report.findings import Rule

SUPPORT = 20
"""With fewer real series than this, a combination of conditions is an extrapolation."""

SERIES = Rule(
    "Training series",
    care=1000,
    fail=200,
    higher_is_better=True,
    good="There are enough series to learn from and to test on.",
    bad="There are too few series to learn this lab's patterns, or to test the model reliably.",
    measure="Number of series",
)
DETECTION = Rule(
    "Classifier AUC",
    care=0.60,
    fail=0.70,
    good="A classifier can hardly tell simulated series from held-out ones.",
    bad="A classifier tells simulated series from held-out ones.",
    measure="0.5 is chance",
)
FRECHET = Rule(
    "Excess Fréchet distance",
    care=0.02,
    fail=0.10,
    good="The distance to held-out series exceeds that of real ones by under 2% of the variance.",
    bad="Means or covariances differ from those of held-out series.",
    measure="As a share of the variance",
)
FORECAST = Rule(
    "Forecasting error ratio",
    care=1.10,
    fail=1.30,
    good="A forecaster trained on simulated series does about as well as one trained on real.",
    bad="A forecaster trained on simulated series does worse than one trained on real.",
    measure="MSE over that after training on real series",
)
CONDITIONS = Rule(
    "Share of differences missed",
    care=0.25,
    fail=0.50,
    good="For no drug or other condition do simulated series clearly miss the held-out difference.",
    bad="For some drug or other condition, simulated series miss the held-out difference.",
    measure="The largest, beyond sampling error",
)
