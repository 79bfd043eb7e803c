"""Sets the simulated series against held-out people's, beside real data and a Gaussian copula."""

import numpy as np
import polars as pl

from omoptwin.config.base import Run
from omoptwin.config.labs import Labs
from omoptwin.metrics.copula import gaussian_copula
from omoptwin.nn.training import generator
from omoptwin.report.findings import Findings
from omoptwin.studies.labs.conditions import Conditions, matrix
from omoptwin.studies.labs.contrasts import Contrast, contrast, marginal, with_only
from omoptwin.studies.labs.densities import clinical_rates, describe
from omoptwin.studies.labs.explorer import explore
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.realism import Samples, judge
from omoptwin.studies.labs.samples import Sample, real_samples
from omoptwin.studies.labs.search import SETTINGS, ranked, winner
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables

RANKING_SHOWN = 20


def _copula(seen: Sample, n: int, seed: int) -> Sample:
    drawn = gaussian_copula(
        np.hstack([seen.values, seen.conditions]), n, np.random.default_rng(seed)
    )
    return Sample.simulated(*np.hsplit(drawn, [seen.values.shape[1]]))


def _alone(sample: Sample, drugs: int, drug: int) -> Contrast:
    only = with_only(sample, drugs, [drug])
    found = contrast(sample, only, with_only(sample, drugs, []))
    # Beside the drug's overall mean, it gives away that of the series with further drugs.
    rest = sample.rows((sample.conditions[:, drug] > 0) & ~only).headcount
    return found._replace(people=min(found.people, rest or found.people))


def _differences(findings: Findings, samples: Samples, conditions: Conditions) -> None:
    drugs = len(conditions.drug_ids)
    for model, sample in samples.items():
        alone = [_alone(sample, drugs, drug) for drug in range(drugs)]
        for metric, found in ("difference", marginal(sample)), ("difference_alone", alone):
            for name, c in zip(conditions.names, found, strict=False):
                # A simulated sample's interval would only show how many series were drawn.
                interval = c.interval if len(sample.people) else {}
                findings.add(metric, model, c.value, item=name, people=c.people, **interval)


def _ranking(findings: Findings, context: Tables, conditions: Conditions) -> None:
    ranking = context["ranking"].filter(level=conditions.level).sort("rank").head(RANKING_SHOWN)
    unique = dict(zip(conditions.drug_ids, conditions.drug_names, strict=True))
    columns = (
        "exposed",
        "mean_exposed",
        "mean_unexposed",
        "ks_statistic",
        "p_adjusted",
        "selected",
    )
    for drug in ranking.iter_rows(named=True):
        name = f"{drug['rank']}. {drug['name']}"
        for column in columns:
            findings.add(
                f"ranking_{column}", "real", drug[column], item=name, people=drug["people"]
            )
    for drug, people, *numbers in (
        context["changes"].select("concept_id", "people", "mean", "low", "high").rows()
    ):
        mean, low, high = np.array(numbers, float)
        findings.add("change", "real", mean, item=unique[drug], low=low, high=high, people=people)


def _search(findings: Findings, settings: Labs, training: Tables) -> None:
    fine = training["fine"]
    findings.facts["candidates"] = f"{training['wide'].height:,}"
    chosen = winner(settings, training)
    for candidate in ranked(fine):
        runs = fine.filter(**vars(candidate))
        words = ", ".join(f"{getattr(candidate, key):g}" for key in SETTINGS if key != "penalty")
        item = f"{candidate.penalty.upper()}: {words}{' (chosen)' if candidate == chosen else ''}"
        # The likelihood is fitted before any penalty applies, so both penalties' runs count.
        either = fine.filter(**{k: v for k, v in vars(candidate).items() if k != "penalty"})
        for score, rows in ("likelihood_loss", either), ("frechet", runs):
            values = rows[score].to_numpy()
            spread = {"low": values.min(), "high": values.max()} if len(values) > 1 else {}
            findings.add(f"finalist_{score}", "default", values.mean(), item=item, **spread)
    for (penalty,), runs in fine.group_by("penalty", maintain_order=True):
        values = runs["frechet"].to_numpy()
        spread = {"low": values.min(), "high": values.max()}
        findings.add("penalty_frechet", "default", values.mean(), item=penalty.upper(), **spread)


def _epochs(findings: Findings, checkpoints: pl.DataFrame, validation: int) -> None:
    totalled = checkpoints.with_columns(frechet=pl.sum_horizontal(pl.col("^frechet_.*$")))
    for (model,), rows in totalled.group_by("model", maintain_order=True):
        x, phase = rows["epoch"].round(1), rows["phase"].to_list()
        for column in ("frechet", "frechet_mean", "frechet_covariance", "hit", "missed", "wrong"):
            findings.add(
                f"epoch_{column}", model, rows[column], x=x, subset=phase, people=validation
            )


def evaluate(
    settings: Labs, prepared: Prepared, trained: Trained, samples: Tables, run: Run
) -> Findings:
    model, context = SeriesModel.load(trained.model), prepared.context
    conditions, scale = model.conditions, prepared.training["scale"].row(0, named=True)
    seen, test = real_samples(prepared, conditions)
    compared = {"real": seen}
    for name, table in {"default": samples["synthetic"], "paper": samples.get("paper")}.items():
        if table is not None:
            compared[name] = Sample.simulated(matrix(table), conditions.encode(table))
    compared["copula"] = _copula(seen, len(compared["default"]), run.seed)

    findings = Findings(dict(context["facts"].rows()))
    findings.facts.update(lab=scale["name"], unit=scale["unit"] or "")
    judge(findings, compared, test, run)
    describe(findings, compared, conditions.drug_names, np.array([scale["low"], scale["high"]]))
    normal = settings.clinical_range or next(context["clinical_range"].iter_rows(), None)
    if normal:
        clinical_rates(findings, {**compared, "held-out": test}, *normal)
    _differences(findings, {**compared, "held-out": test}, conditions)
    _ranking(findings, context, conditions)
    _search(findings, settings, prepared.training)
    validation = seen.rows((prepared.training["series"]["split"] == "validation").to_numpy())
    _epochs(findings, trained.history["checkpoints"], validation.headcount)
    if conditions.drug_ids:
        explore(findings, model, seen, generator(run.seed))
    return findings
