"""The copy audit's place in every generator's report."""

from omoptwin.metrics.privacy import CopyAudit
from omoptwin.report.findings import Findings, Rule

# Added to the limits of chance, which tend to the held-out share itself in large samples.
SLACK = (0.002, 0.005, 0.02)


def record_audit(findings: Findings, audit: CopyAudit, model: str = "default") -> None:
    """Adds the audit's figures and, for the `default` model, its checks."""
    shares = {
        "exact_copies": audit.exact,
        "very_near_copies": audit.very_near,
        "near_copies": audit.near,
    }
    for metric, share in shares.items():
        findings.add(metric, model, share.synthetic)
    findings.add("closest_distance", model, audit.synthetic_distance)
    if model != "default":
        return
    findings.add("closest_distance", "real", audit.held_out_distance)
    for (metric, share), slack, words in zip(
        shares.items(), SLACK, ("equal", "nearly equal", "lie close to"), strict=True
    ):
        findings.add(metric, "real", share.held_out)
        limit = share.limit + slack
        good = f"Synthetic rows do not {words} a training row detectably more often than real ones."
        bad = f"Too many synthetic rows {words} a training row: they may reveal patients."
        name = metric.replace("_", " ").capitalize()
        findings.check(Rule(name, limit, limit, good, bad), share.synthetic)
