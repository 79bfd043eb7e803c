"""The thresholds of the verdict. All are judged on patients whom the model did not see."""

from omoptwin.report.findings import Rule

DETECTION = Rule(
    "Real against synthetic AUC",
    care=0.70,
    fail=0.85,
    good="A classifier can hardly tell the twins' journeys from real ones.",
    bad="A classifier tells the twins' journeys from real ones.",
    measure="0.5 is chance",
)
PERSISTENCE = Rule(
    "Visit-to-visit persistence",
    care=0.10,
    fail=0.25,
    good="Values carry over from one visit to the next as they do in real patients.",
    bad="Values carry over from one visit to the next more, or less, than in real patients.",
    measure="Mean gap in the correlation with the visit before",
)
ASSOCIATIONS = Rule(
    "Associations kept",
    care=0.7,
    fail=0.4,
    good="The clear associations between measures are there in the twins.",
    bad="The twins lose clear associations between measures.",
    higher_is_better=True,
    measure="Slope of simulated on real correlations",
)
CONDITIONS = Rule(
    "Response to static columns",
    care=0.5,
    fail=0.25,
    good="The twins' journeys depend on the static columns as real journeys do.",
    bad="The twins' journeys do not depend on the static columns as real journeys do.",
    higher_is_better=True,
    measure="Slope of simulated on real correlations",
)
LENGTHS = Rule(
    "Number of visits",
    care=0.05,
    fail=0.15,
    good="The twins attend as many visits as real patients do.",
    bad="The twins attend more visits, or fewer, than real patients do.",
    measure="KS distance beyond chance",
)
COVERAGE = Rule(
    "Next-visit 90% bands",
    care=0.05,
    fail=0.15,
    good="The 90% bands hold about 90% of the values at the next visit.",
    bad="The 90% bands are too narrow or too wide for the values at the next visit.",
    measure="Distance of their coverage from 0.9",
)
NEXT_VISIT = Rule(
    "Next-visit error",
    care=1.02,
    fail=1.25,
    good="The next visit is forecast at least as well as by carrying the last value forward.",
    bad="Carrying the last value forward forecasts the next visit better.",
    measure="Over that of carrying the last value forward",
)
BRIER = Rule(
    "Risk against a logistic model",
    care=1.05,
    fail=1.25,
    good="The risks are about as accurate as a logistic hazard model's, or better.",
    bad="A logistic hazard model gives more accurate risks.",
    measure="Brier score over the logistic model's",
)
CALIBRATION = Rule(
    "Calibration of risk",
    care=0.2,
    fail=0.5,
    good="As many journeys end as the risks foretell.",
    bad="More journeys end, or fewer, than the risks foretell.",
    measure="Distance of observed over expected from 1",
)
RANKING = Rule(
    "Ranking of risk",
    care=0.7,
    fail=0.4,
    good="The risks pick out who will leave about as well as a logistic model's, or better.",
    bad="A logistic model picks out who will leave much better than these risks do.",
    higher_is_better=True,
    measure="Share kept of the logistic model's AUC above 0.5",
)
"""Rare events hardly move a Brier score, so this is checked too."""
SPREAD = Rule(
    "Spread of risk",
    care=1.25,
    fail=2,
    good="High and low risks lie as far apart as the outcomes bear out.",
    bad="High and low risks lie too far apart, or too close together.",
    measure="Factor by which the calibration slope's interval misses 1",
)
CLEAR_AUC = 0.6
"""Ranking and spread are judged where the logistic model's AUC is surely above this."""
EVENTS = Rule(
    "Events to learn from",
    care=50,
    fail=None,
    good="There are enough events to estimate risks.",
    bad="There are few events, so a patient's risk is a rough estimate.",
    higher_is_better=True,
    measure="Number of events",
)
