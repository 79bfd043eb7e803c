"""Scores the twins and forecasts of patients whom their model never saw, pooled over the folds."""

from omoptwin.config.base import Run
from omoptwin.config.journeys import Journeys
from omoptwin.report.categories import record_categories
from omoptwin.report.findings import Findings
from omoptwin.studies.journeys import distributions, monitoring, realism
from omoptwin.studies.journeys.audit import audit
from omoptwin.studies.journeys.models import Fitted
from omoptwin.studies.journeys.scoring import Scoring
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables


def evaluate(
    settings: Journeys, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    scoring = Scoring(Fitted.load(trained.model), prepared.training["visits"], samples, run)
    findings, coding = scoring.findings, scoring.coding
    findings.facts["event"] = "drop-out" if any(coding.dropout) else "ending"
    findings.facts["journeys"] = "ongoing" if any(coding.ongoing) else "finished"
    findings.facts["time"] = {"date": "days", "datetime": "seconds"}.get(
        coding.clock, f"the unit of '{coding.time}'"
    )
    named = [*coding.measures, *[coding.ending] * bool(coding.ending.name)]
    record_categories(findings, named, scoring.visits, coding.id)

    monitoring.risk(scoring)
    monitoring.next_visit(scoring)
    monitoring.last_visit(scoring)
    twins = realism.gather(scoring)
    realism.detection(scoring, twins)
    realism.structure(scoring, twins)
    realism.distances(scoring, twins)
    realism.utility(scoring)
    distributions.describe(scoring, "real", scoring.real)
    for model, own in twins.items():
        if model != "copula":
            distributions.describe(scoring, model, own.pooled)
    distributions.look_ahead(scoring)
    audit(scoring)
    return findings
