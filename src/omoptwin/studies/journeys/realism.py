"""Whether whole journeys, generated from static columns alone, pass for real ones."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, f1_score

from omoptwin.arrays import Array
from omoptwin.metrics.associations import association_kept, pearson
from omoptwin.metrics.copula import gaussian_copula
from omoptwin.metrics.density import tsne_density
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.fidelity import frechet
from omoptwin.metrics.headcounts import people_behind
from omoptwin.metrics.mixed import association_error, associations
from omoptwin.metrics.prediction import binary_auc
from omoptwin.metrics.support import Support, support
from omoptwin.nn.columns import Categorical
from omoptwin.studies.journeys import checks, probes, summaries
from omoptwin.studies.journeys.coding import Cohort
from omoptwin.studies.journeys.models import FOLDS, pack_all
from omoptwin.studies.journeys.scoring import Scoring, ratio

PROBE_STEPS = {"quick": 10, "standard": 100, "full": 1000}
PROBE_PATIENTS = {"quick": 100, "standard": 1000, "full": 5000}
TSNE_PATIENTS = {"quick": 0, "standard": 400, "full": 1000}
MOST_MAPPED = 30
"""Columns in a heatmap. The scores use all."""


@dataclass(frozen=True)
class Twins:
    pooled: Cohort
    owner: Array
    """The real patient of each."""

    @property
    def paired(self) -> Cohort:
        """One twin of each real patient, in their order."""
        return self.pooled.take(np.unique(self.owner, return_index=True)[1])


def gather(scoring: Scoring) -> dict[str, Twins]:
    """Each model's twins, and the baseline's: visits drawn one by one from a Gaussian copula."""
    found, real, ids = {}, scoring.real, scoring.ids
    for model, table in scoring.tables("twins").items():
        cohort = scoring.coding.numbers(table)
        owner = table[ids.name].gather(cohort.first).replace_strict(ids, range(len(ids)))
        found[model] = Twins(cohort, owner.to_numpy())
    lent = real.take(scoring.rng.integers(len(ids), size=len(ids)))
    visits = gaussian_copula(real.visits, len(lent.visits), scoring.rng)
    visits[:, 0] = scoring.rng.choice(real.visits[real.number > 1, 0], len(visits))
    visits[lent.first, 0] = np.nan
    copula = replace(lent, static=real.static, visits=visits)
    return found | {"copula": Twins(copula, np.arange(len(ids)))}


def structure(scoring: Scoring, twins: dict[str, Twins]) -> None:
    """Persistence, associations, and the response to the static columns."""
    coding, findings, count = scoring.coding, scoring.findings, len(scoring.ids)
    names = np.array([column.name for column in [*coding.given, *coding.measures]])[-MOST_MAPPED:]
    fewest = people_behind(_by_visit(scoring.real), scoring.real.patient)
    measured = fewest.diagonal()[len(coding.given) :]
    lags, together, response = {}, {}, {}
    for model, cohort in {"real": scoring.real, **{m: t.pooled for m, t in twins.items()}}.items():
        scores, real = coding.scores(cohort), model == "real"
        lags[model], together[model] = summaries.persistence(scores), pearson(scores.visits[:, 1:])
        response[model] = _response(scoring, scores)
        items = [column.name for column in coding.measures]
        findings.add("persistence", model, lags[model], item=items, people=measured * real)
        matrix = _associations(scoring, cohort)[-MOST_MAPPED:, -MOST_MAPPED:]
        behind = fewest[-MOST_MAPPED:, -MOST_MAPPED:] * real
        findings.add("association", model, matrix, subset=names, item=names[:, None], people=behind)

    findings.check(checks.PERSISTENCE, np.abs(lags["default"] - lags["real"]).mean())
    # Static columns meet many measures, so their associations must be clearer to be believed.
    for rule, kept in (
        (checks.ASSOCIATIONS, association_kept(together["real"], together["default"], count)),
        (
            checks.CONDITIONS,
            association_kept(response["real"], response["default"], int(0.6 * count)),
        ),
    ):
        if not np.isnan(kept):
            findings.check(rule, kept)


def _by_visit(cohort: Cohort) -> Array:
    return np.hstack([cohort.static[cohort.patient, :-1], cohort.visits[:, 1:]])


def _associations(scoring: Scoring, cohort: Cohort) -> Array:
    columns = [*scoring.coding.given, *scoring.coding.measures]
    return associations(_by_visit(cohort), [isinstance(column, Categorical) for column in columns])


def _response(scoring: Scoring, scores: Cohort) -> Array:
    """Correlations of static columns with a journey's means and length; 0 for other pairs."""
    static = summaries.indicators(scoring.coding.given, scores.static)
    # A rare category correlates with anything by chance.
    static = static * (
        (summaries.indicators(scoring.coding.given, scoring.scores.static) != 0).sum(0) >= 20
    )
    means = summaries.means(scores)
    matrix = pearson(np.column_stack([static, np.nan_to_num(means), np.log(scores.lengths)]))
    is_static = np.arange(len(matrix)) < static.shape[1]
    return np.asarray(matrix * (is_static[:, None] != is_static))


def _embeddings(scoring: Scoring, cohort: Cohort) -> dict[str, Array]:
    scores = scoring.coding.scores(cohort)
    batch, places = pack_all(scores)
    latents = scoring.fitted.gan.encode(batch)["latent"][0, places[scores.last]]
    return {"encoder": latents.double().numpy(), "summaries": summaries.outline(scores)}


def distances(scoring: Scoring, twins: dict[str, Twins]) -> None:
    """Each half of the real patients against the other half (`real`), or against its twins."""
    findings = scoring.findings
    cohorts = {"real": scoring.real, **{model: own.paired for model, own in twins.items()}}
    embedded = {model: _embeddings(scoring, cohort) for model, cohort in cohorts.items()}
    halves = np.array_split(scoring.rng.permutation(len(scoring.ids)), 2)
    sides = list(zip(halves, halves[::-1], strict=True))
    truth = [_associations(scoring, scoring.real.take(half)) for half in halves]
    for model, cohort in cohorts.items():
        own = [_associations(scoring, cohort.take(half)) for half in halves[::-1]]
        findings.add("association_error", model, np.mean(list(map(association_error, truth, own))))
        for space, rows in embedded[model].items():
            pairs = [(embedded["real"][space][a], rows[b]) for a, b in sides]
            findings.add(f"frechet_{space}", model, np.mean([frechet(*p).total for p in pairs]))
            if space == "summaries":
                found = np.mean([support(*pair) for pair in pairs], 0)
                for metric, value in zip(Support._fields, found, strict=True):
                    findings.add(metric, model, value)
    if most := TSNE_PATIENTS[scoring.run.effort]:
        mapped = {model: own["encoder"] for model, own in embedded.items() if model != "copula"}
        for model, (x, y, counts) in tsne_density(
            mapped, scoring.run.seed, most=most, bins=6
        ).items():
            real = counts * (model == "real")
            findings.add(
                "tsne", model, counts / counts.sum(), x=x, item=y, people=real, partition="map"
            )


def detection(scoring: Scoring, twins: dict[str, Twins]) -> None:
    real, run = summaries.profile(scoring.real), scoring.run
    varied = [len(np.unique(column[~np.isnan(column)])) > 1 for column in real.T]
    some = np.sort(scoring.rng.permutation(len(real))[: PROBE_PATIENTS[run.effort]])
    for model, own in twins.items():
        if model == "copula" and run.effort == "quick":
            continue
        paired = own.paired
        fake = summaries.profile(paired)[:, varied]
        auc = detection_auc(real[:, varied], fake, run.seed, paired=True, effort=run.effort)
        scoring.findings.add("detection_auc", model, auc.value, low=auc.low, high=auc.high)
        if model == "default":
            scoring.findings.check(checks.DETECTION, auc.value)
        pair = scoring.scores.take(some), scoring.coding.scores(paired.take(some))
        chances = probes.discriminate(
            scoring.fitted.gan, *pair, scoring.fold[some], PROBE_STEPS[run.effort]
        )
        synthetic = np.arange(len(chances)) >= len(some)
        scoring.add("gru_auc", model, binary_auc(synthetic, chances))
        scoring.findings.add("gru_pr_auc", model, average_precision_score(synthetic, chances))
        scoring.findings.add("gru_f1", model, f1_score(synthetic, chances > 0.5, zero_division=0))


def utility(scoring: Scoring) -> None:
    """Next-step prediction on real patients, learnt from real ones or from generated ones."""
    effort = scoring.run.effort
    some = np.sort(scoring.rng.permutation(len(scoring.ids))[: PROBE_PATIENTS[effort]])
    real, fold = scoring.scores.take(some), scoring.fold[some]
    teachers = {"real": (real, [np.flatnonzero(fold != f) for f in range(FOLDS)])}
    for model, table in scoring.tables("new").items():
        cohort = scoring.coding.scores(scoring.coding.numbers(table))
        own = table.select(pl.col("replicate") - 1).to_series().to_numpy()[cohort.first]
        # A fold without patients has no generated set, and its GRU is never used.
        taught = [np.flatnonzero(own == f) if f in own else np.arange(1) for f in range(FOLDS)]
        teachers[model] = cohort, taught
    for model, teacher in teachers.items():
        losses = probes.next_step_losses(
            scoring.fitted.gan, real, fold, *teacher, PROBE_STEPS[effort]
        )
        scoring.add("next_step_loss", model, ratio(some, losses, real.lengths - 1.0))
