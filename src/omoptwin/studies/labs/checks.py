"""The rules behind a `labs` verdict, beside the copy audit's."""

from omoptwin.report.findings import Rule

SERIES = Rule(
    "Training series",
    care=1000,
    fail=200,
    higher_is_better=True,
    good="There are enough series to learn from and to test on.",
    bad="There are too few series to learn this lab's patterns, or to test the model reliably.",
)
CLASSIFIER = Rule(
    "Classifier AUC",
    care=0.60,
    fail=0.70,
    good="A classifier can hardly tell simulated series from held-out ones.",
    bad="A classifier tells simulated series from held-out ones.",
)
FRECHET = Rule(
    "Excess Fréchet distance",
    care=0.02,
    fail=0.10,
    good="Means and covariances are about as close to held-out series as real series' are.",
    bad="Means or covariances differ from those of held-out series.",
)
FORECAST = Rule(
    "Forecasting error ratio",
    care=1.10,
    fail=1.30,
    good="A forecaster trained on simulated series does about as well as one trained on real.",
    bad="A forecaster trained on simulated series does worse than one trained on real.",
)
CONDITIONS = Rule(
    "Share of differences missed",
    care=0.25,
    fail=0.50,
    good="Simulated series differ by drug and other conditions as held-out series do.",
    bad="Simulated series do not differ by drug or other conditions as held-out series do.",
)
