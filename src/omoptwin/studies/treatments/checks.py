"""What the verdict of a `treatments` study rests on, beside the checks of any prediction."""

from omoptwin.report.findings import Rule

FEWEST = 25
"""An effect needs this many patients with and without the treatment, also after weighting."""
LEAST_SUPPORTED = 0.7
"""And this share of all patients must be of a kind that was seen both ways."""
MOST_IMBALANCE = 0.25
"""And weighting must leave no larger standardised difference, beyond what chance explains."""

OVERLAP = Rule(
    "Overlap",
    0,
    None,
    "Like patients were seen with and without each treatment.",
    "Some treatments' effects are withheld, as like patients were too rarely seen both ways. "
    "The predictions of the outcome do not depend on this.",
    measure="Effects withheld",
)
BALANCE = Rule(
    "Balance",
    0.1,
    None,
    "After weighting, no feature differs between treated and untreated patients by much more "
    "than chance explains.",
    "After weighting, treated and untreated patients still differ in a feature.",
    measure="Standardised difference beyond chance",
)
BALANCE_PRECISION = Rule(
    "Balance measurable",
    MOST_IMBALANCE,
    None,
    "There are enough patients with and without each treatment for a large imbalance to show.",
    "So few patients had a treatment, or went without, that a large imbalance would pass for "
    "chance.",
    measure="Standardised difference that chance explains",
)
AGREEMENT = Rule(
    "Effects kept",
    3.0,
    4.5,
    "On average, the model's differences agree with the doubly robust effects.",
    "On average, the model's difference for a treatment is several standard errors from its "
    "doubly robust effect: do not rely on single patients' differences.",
    measure="Largest gap, in standard errors",
)
COMPLETE = Rule(
    "Patients kept",
    0.8,
    None,
    "Most patients have an outcome, known treatments and enough features.",
    "Many patients were left out for missing values. The results are for the rest.",
    higher_is_better=True,
    measure="Share of patients",
)
