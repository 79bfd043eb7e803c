"""Scores the twins and forecasts of patients whom their model never saw, pooled over the folds."""

import numpy as np
import polars as pl

from omoptwin.config.base import Run
from omoptwin.config.journeys import Journeys
from omoptwin.metrics.privacy import CopyAudit, halved_audit
from omoptwin.report.audit import record_audit
from omoptwin.report.findings import Findings
from omoptwin.studies.journeys import distributions, monitoring, realism, summaries
from omoptwin.studies.journeys.coding import Array, Cohort
from omoptwin.studies.journeys.models import Fitted
from omoptwin.studies.journeys.scoring import Scoring
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

AUDITED_PATIENTS = 20_000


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
    findings.add("patients", "real", len(scoring.ids), people=len(scoring.ids))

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

    # TimeGAN borrows real static columns, so it has no fully generated patients to audit.
    generated = scoring.tables("new") | {"default": samples["synthetic"]}
    generated.pop("timegan", None)
    for model, table in generated.items():
        record_audit(findings, _audit(scoring, table), model)
    return findings


def _audit(scoring: Scoring, synthetic: pl.DataFrame) -> CopyAudit:
    coding = scoring.coding

    def rows(cohort: Cohort) -> Array:
        chosen = scoring.rng.permutation(len(cohort.lengths))[:AUDITED_PATIENTS]
        scores = coding.scores(cohort.take(chosen))
        return np.hstack(
            [summaries.indicators(coding.given, scores.static), summaries.outline(scores)]
        )

    real, fake = rows(coding.numbers(scoring.visits)), rows(coding.numbers(synthetic))
    return halved_audit(real, fake, scoring.run.seed)
