"""The survey of the site's most frequent labs, as figures of the report."""

import polars as pl

from omoptwin.report.findings import Findings

USUAL_LENGTH = 10
ROUNDING = 10
"""The counts are nested, so exact ones could differ by a small number."""


def survey_findings(survey: pl.DataFrame) -> Findings:
    findings = Findings()
    for lab in survey.iter_rows(named=True):
        item, count = f"{lab['name']} ({lab['unit']})", lab["series"]
        about = -(-count // ROUNDING) * ROUNDING
        subset = f"{lab['length']}, {lab['sampling']}"
        findings.add("survey", "real", about, item=item, subset=subset, people=count)
        if lab["length"] == USUAL_LENGTH and lab["sampling"] == "irregular":
            value = float("nan") if lab["dispersion"] is None else lab["dispersion"]
            findings.add("survey", "real", value, item=item, subset="Dispersion", people=count)
        findings.facts["surveyed"] = f"{lab['share_of_people']:.0%}"
    return findings
