"""What the verdict of a `labels` study rests on, beside the checks of any prediction."""

from omoptwin.report.findings import Rule

REPRESENTATIVE = Rule(
    "Labelled like unlabelled",
    0.6,
    None,
    "A classifier can hardly tell the labelled charts from the rest.",
    "The labelled charts differ from the rest, so scores measured on them may not hold for "
    "everyone. Label some charts at random.",
    measure="Lower end of the AUC of telling them apart",
)
RECALL = Rule(
    "Neighbours found",
    0.95,
    None,
    "The search found nearly all of the true nearest neighbours.",
    "The search missed many of the true nearest neighbours.",
    higher_is_better=True,
    measure="Share of the true neighbours",
)
PREVALENCE = Rule(
    "Generated frequencies",
    0.05,
    0.25,
    "Generated rows have the real rows' frequencies and means.",
    "A category's frequency or a column's mean is far off in the generated rows.",
    measure="Largest gap beyond chance, as a share or in SDs",
)
ASSOCIATIONS = Rule(
    "Generated associations",
    0.6,
    0.25,
    "Generated rows keep the real rows' clear correlations.",
    "Generated rows lose, or exaggerate, much of the real rows' clear correlations.",
    higher_is_better=True,
    measure="Slope of generated on real correlations",
)
