"""What the verdict of a `trials` study rests on.

Gaps between effects are in standard errors of the estimate that the twin is compared with, so that
a second real trial of the same patients would pass.
"""

from omoptwin.report.findings import Rule

EVENTS = Rule(
    "Events",
    100,
    25,
    "The trial has enough events (for a continuous outcome, patients) to learn from.",
    "The trial has few events (for a continuous outcome, patients): effect modification is "
    "likely to be missed.",
    higher_is_better=True,
)
RANDOMISED = Rule(
    "Randomisation (p)",
    0.001,
    None,
    "The trial's arms differ at baseline no more than chance explains.",
    "The trial's arms differ at baseline more than chance explains. If the arm was not "
    "randomised, these are adjusted associations and not effects.",
    higher_is_better=True,
)
EFFECT_KEPT = Rule(
    "Effect kept (gap in SEs)",
    2.0,
    2.5,
    "The twins' effect lies within the trial's own uncertainty. Where the trial's interval holds "
    "no effect, twins without one would pass too.",
    "Twins of the trial do not show the trial's own effect.",
)
DETECTION = Rule(
    "Realism (AUC)",
    0.62,
    0.8,
    "A boosted classifier can hardly tell twins from participants.",
    "A boosted classifier can tell twins from participants.",
)
ASSOCIATIONS = Rule(
    "Associations kept (slope)",
    0.75,
    0.4,
    "The twins keep the trial's clear correlations.",
    "The twins lose much of the trial's clear correlations. With your own 'dag', add the "
    "suggested edges.",
    higher_is_better=True,
)
CENSORING = Rule(
    "Follow-up (Kolmogorov)",
    1.95,
    None,
    "Twins are censored when participants were.",
    "Twins are censored at other times than participants were.",
)
ARMS_BALANCED = Rule(
    "Twins' arms (z)",
    4.0,
    6.0,
    "The twins' arms are balanced.",
    "The twins' arms differ at baseline more than chance explains.",
)
CONDITIONS = Rule(
    "Conditions (standardised difference)",
    0.1,
    0.25,
    "The target's twins have the target's values of the conditioning covariates.",
    "The target's twins differ from the target in a conditioning covariate.",
)
RESPONSE = Rule(
    "Response to conditions (gap in SEs)",
    2.5,
    4.0,
    "The control arm of the target's twins fares as the independent estimates expect.",
    "The control arm of the target's twins does not fare as either independent estimate expects.",
)
OUT_OF_RANGE = Rule(
    "Out of range (share)",
    0.2,
    0.6,
    "Most of the target lies within the trial's range.",
    "Much of the target lies outside the trial's range and was left out: the result is for the "
    "rest. Check that units and categories agree.",
)
INCOMPLETE = Rule(
    "Missing conditions (share)",
    0.3,
    None,
    "The target has most of its values of each conditioning covariate.",
    "The target lacks many values of a conditioning covariate. They were filled in from its "
    "other patients, which is wrong if those differ.",
)
OVERLAP = Rule(
    "Beyond overlap (share)",
    0.25,
    0.6,
    "The trial has patients like most of the target's.",
    "Much of the target is unlike nearly all of the trial: the result is an extrapolation.",
)
EFFECTIVE_SIZE = Rule(
    "Effective sample size",
    100,
    25,
    "Weighted to resemble the target, the trial is still large enough.",
    "Weighted to resemble the target, the trial comes down to few patients.",
    higher_is_better=True,
)
AGREEMENT = {
    model: Rule(
        f"Agreement with {model} (gap in SEs)",
        2.0,
        3.0,
        f"The twins' effect in the target agrees with {words}.",
        f"The twins' effect in the target disagrees with {words}.",
    )
    for model, words in (
        ("weighting", "inverse-odds weighting"),
        ("standardisation", "regression standardisation"),
    )
}
