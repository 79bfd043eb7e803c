"""The privacy audit of fully generated patients, each as one row that outlines their journey."""

import numpy as np

from omoptwin.arrays import Array
from omoptwin.metrics.attacks import attack, by_folds
from omoptwin.metrics.copies import halved_copies, worse
from omoptwin.nn.columns import Categorical
from omoptwin.report.audit import record_audit
from omoptwin.studies.journeys import summaries
from omoptwin.studies.journeys.coding import Coding, Cohort
from omoptwin.studies.journeys.scoring import Scoring

MOST_PATIENTS = 20_000
IDENTIFYING = 4
"""So many static columns are also audited alone: new visits would hide copies of them."""


def _rows(coding: Coding, cohort: Cohort) -> Array:
    scores = coding.scores(cohort)
    return np.hstack([summaries.indicators(coding.given, scores.static), summaries.outline(scores)])


def audit(scoring: Scoring) -> None:
    """The final model saw everyone, so the attacks are on the folds' models."""
    coding, seed = scoring.coding, scoring.run.seed

    def some(cohort: Cohort) -> Array:
        chosen = scoring.rng.permutation(len(cohort.lengths))[:MOST_PATIENTS]
        return _rows(coding, cohort.take(chosen))

    everyone, scored = some(coding.numbers(scoring.visits)), _rows(coding, scoring.real)
    widths = [len(c.levels) if isinstance(c, Categorical) else 1 for c in coding.given]
    widths += [1] * (scored.shape[1] - sum(widths))
    features = np.arange(len(widths)).repeat(widths)
    for model, table in scoring.tables("new").items():
        # TimeGAN borrows real static columns, so it has no fully generated patients.
        if model == "timegan":
            continue
        parts = table.partition_by("replicate", as_dict=True)
        crossed = {number - 1: some(coding.numbers(part)) for (number,), part in parts.items()}
        attacks = attack(list(by_folds(scored, scoring.fold, crossed)), features, seed)
        final = scoring.samples["synthetic"] if model == "default" else table
        fake = some(coding.numbers(final))
        copies = halved_copies(everyone, fake, seed)
        if len(coding.given) >= IDENTIFYING:
            static = features < len(coding.given)
            copies = worse(copies, halved_copies(everyone[:, static], fake[:, static], seed))
        record_audit(scoring.findings, copies, attacks, model)
