"""The privacy audit's checks, and its place in every generator's report."""

from typing import NamedTuple

from omoptwin.metrics.attacks import Attacks
from omoptwin.metrics.copies import Copies
from omoptwin.report.findings import Findings, Rule


class Test(NamedTuple):
    metric: str
    check: str
    slack: float
    """Added to the limit of chance, which tends to the held-out figure itself in large samples."""
    measure: str
    good: str
    bad: str


def _closeness(metric: str, check: str, slack: float, words: str) -> Test:
    good = f"Synthetic rows do not {words} detectably more often than other real people do."
    return Test(
        metric, check, slack, "Share of synthetic rows", good, f"Too many synthetic rows {words}."
    )


TESTS = [
    _closeness("exact_copies", "Exact copies", 0.002, "equal a training row"),
    _closeness("very_near_copies", "Very near copies", 0.005, "nearly equal a training row"),
    _closeness("near_copies", "Near copies", 0.02, "lie close to a training row"),
    _closeness("singling_out", "Neighbour-distance ratio", 0.02, "point at one training row"),
    Test(
        "membership_auc",
        "Membership inference",
        0.03,
        "An attacker's AUC; 0.5 is chance",
        "The synthetic rows do not detectably tell who was in the training data.",
        "The synthetic rows tell who was in the training data. Rare categories often do: group "
        "them, or leave their column out.",
    ),
    Test(
        "attributes_guessed",
        "Attribute inference",
        0.02,
        "Share of training people's values guessed",
        "The synthetic rows tell detectably no more about training people than about others.",
        "The synthetic rows give away values of training people.",
    ),
]

MEASURABLE = Rule(
    "Audit measurable",
    0.67,
    None,
    "There are enough held-out people for a large leak to show.",
    "So few people were held out that a large leak would pass for chance. Synthetic rows of a "
    "small study often tell who was in it.",
    measure="The attacker's AUC that chance explains",
)


def record_audit(
    findings: Findings, copies: Copies, attacks: Attacks, model: str = "default"
) -> None:
    """Adds the audit's figures and, for the `default` model, its checks."""
    for test, gauge in zip(TESTS, [*copies[:4], *attacks], strict=True):
        # Held-out people's values are guessed from each model's own rows.
        if test.metric == "attributes_guessed":
            findings.add("attributes_guessed_held_out", model, gauge.held_out)
        elif model == "default":
            findings.add(test.metric, "real", gauge.held_out, people=gauge.people)
        findings.add(test.metric, model, gauge.found)
        if model == "default":
            limit = gauge.limit + test.slack
            rule = Rule(
                test.check, limit, limit, test.good, test.bad, measure=test.measure, privacy=True
            )
            findings.check(rule, gauge.found)
    if model == "default":
        findings.check(MEASURABLE, attacks.membership.limit)
    for metric, (fake, real) in (
        ("closest_distance", copies.distance),
        ("distance_ratio", copies.ratio),
    ):
        findings.add(metric, model, fake)
        if model == "default":
            findings.add(metric, "real", real)
