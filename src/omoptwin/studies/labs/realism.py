"""Scores of each set of series against held-out ones, and the checks that rest on them."""

from collections.abc import Mapping

import numpy as np

from omoptwin.arrays import Array, subsample
from omoptwin.config.base import Run
from omoptwin.metrics.attacks import Release, attack
from omoptwin.metrics.copies import find_copies
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.fidelity import frechet, mmd
from omoptwin.report.audit import record_audit
from omoptwin.report.findings import Findings
from omoptwin.studies.labs import checks
from omoptwin.studies.labs.contrasts import share_missed
from omoptwin.studies.labs.coverage import Grid
from omoptwin.studies.labs.effort import BUDGETS
from omoptwin.studies.labs.forecast import linear_errors, trained_on_each
from omoptwin.studies.labs.samples import Sample

DRAWS = 10
RATIOS = (0.1, 0.25, 0.5, 1, 2, 5)
Samples = Mapping[str, Sample]
"""By model. `real` is the series that the model saw: what real data scores against real data."""


def shape_features(values: Array) -> Array:
    """The values with their mean, SD, range and step sizes."""
    steps = np.diff(values)
    summaries = [values.mean(1), values.std(1), np.ptp(values, axis=1)]
    return np.column_stack([values, *summaries, steps, abs(steps).mean(1), abs(steps).max(1)])


def _distances(
    findings: Findings, samples: Samples, test: Sample, rng: np.random.Generator
) -> None:
    seen, totals = samples["real"], {}
    for model, sample in samples.items():
        # The distance is biased upwards in small samples, so all are scored at the real size.
        for ratio in RATIOS:
            size = round(ratio * len(seen))
            if not 1 < size <= len(sample):
                continue
            drawn = (subsample(sample.values, size, rng) for _ in range(DRAWS))
            parts = np.array([frechet(test.values, values) for values in drawn])
            total, spread = parts.sum(1).mean(), parts.sum(1).std()
            band = {"low": total - spread, "high": total + spread}
            findings.add("frechet_by_size", model, total, x=ratio, people=test.headcount, **band)
            if ratio == 1:
                totals[model] = total
                metrics = ("frechet", "frechet_mean", "frechet_covariance")
                for metric, value in zip(metrics, [total, *parts.mean(0)], strict=True):
                    findings.add(metric, model, value, people=test.headcount)
        findings.add("mmd", model, mmd(test.values, sample.values, rng), people=test.headcount)
    variance = test.values.var(0, ddof=1).sum()
    findings.check(checks.FRECHET, (totals["default"] - totals["real"]) / variance)


def _coverage(findings: Findings, samples: Samples, test: Sample, rng: np.random.Generator) -> None:
    grid, size = Grid.fit(samples["real"].values), min(len(test), len(samples["real"]))
    for model, sample in samples.items():
        pairs = ([subsample(s.values, size, rng) for s in (test, sample)] for _ in range(DRAWS))
        shares = np.mean([grid.coverage(*pair) for pair in pairs], 0)
        for metric, share in zip(("hit", "missed", "wrong"), shares, strict=True):
            findings.add(f"coverage_{metric}", model, share, people=test.headcount)


def _forecasts(findings: Findings, samples: Samples, test: Sample, run: Run) -> None:
    budget, tasks = BUDGETS[run.effort], [sample.task for sample in samples.values()]
    errors = {
        "mlp": trained_on_each(tasks, test.task, budget.forecaster_steps, budget.repeats, run.seed),
        "linear": np.array([[linear_errors(task, test.task)] for task in tasks]),
    }
    ratios = []
    for forecaster, found in errors.items():
        mse = dict(zip(samples, (found**2).mean((1, 2)), strict=True))
        for metric, values in ("mse", list(mse.values())), ("mae", abs(found).mean((1, 2))):
            for model, value in zip(samples, values, strict=True):
                findings.add(f"{forecaster}_{metric}", model, value, people=test.headcount)
        ratios.append(mse["default"] / mse["real"])
    findings.check(checks.FORECAST, max(ratios))


def audit(
    findings: Findings, seen: Sample, test: Sample, fake: Sample, seed: int, model: str = "default"
) -> None:
    """With a series per held-out person, as one person's stays are alike."""
    test = test.one_each()
    rows = (np.hstack([s.values, s.conditions]) for s in (seen.one_each(), test, fake))
    release = Release(*rows)
    attacks = attack([release], np.arange(release.synthetic.shape[1]), seed)
    record_audit(findings, find_copies(seen.values, test.values, fake.values, seed), attacks, model)


def judge(findings: Findings, samples: Samples, test: Sample, run: Run) -> None:
    seen, rng = samples["real"], np.random.default_rng(run.seed)
    findings.check(checks.SERIES, len(seen), people=seen.headcount)
    for model, sample in samples.items():
        real, fake = (shape_features(s.one_each().values) for s in (test, sample))
        auc = detection_auc(real, fake, run.seed, effort=run.effort)
        findings.add("classifier_auc", model, auc.value, low=auc.low, high=auc.high)
        if model == "default":
            findings.check(checks.DETECTION, auc.value)
    if len(test) > 1:
        _distances(findings, samples, test, rng)
    _coverage(findings, samples, test, rng)
    _forecasts(findings, samples, test, run)
    if seen.conditions.shape[1]:
        findings.check(checks.CONDITIONS, share_missed(seen, test, samples["default"]))
    for model in [name for name in samples if name != "real"]:
        audit(findings, seen, test, samples[model], run.seed, model)
