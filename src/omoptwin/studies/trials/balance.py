"""Who is in each cohort: Table 1, balance between arms and cohorts, overlap, and missing edges."""

import numpy as np
import polars as pl
from scipy.stats import chi2

from omoptwin.arrays import Array
from omoptwin.metrics.associations import pearson, spearman
from omoptwin.metrics.balance import (
    Characteristics,
    characteristics,
    effective_sample_size,
    standardised_differences,
)
from omoptwin.metrics.headcounts import people_behind
from omoptwin.nn.columns import Column, as_numbers
from omoptwin.report.findings import Findings
from omoptwin.studies.trials import checks
from omoptwin.studies.trials.dag import suggestions
from omoptwin.studies.trials.design import Design


def record_table_one(
    findings: Findings, lines: Characteristics, model: str, cohort: str, *, arm: bool = False
) -> None:
    """A twin cohort's counts are masked too, since it may have a real cohort's values."""
    mean, spread = lines.summary()
    share, people = lines.is_share, lines.people()
    whole = np.where(share, np.char.add(f"{cohort}/", lines.columns), "")
    findings.add("cohort_size", model, len(lines.values), subset=cohort, people=len(lines.values))
    for metric, values, rows in (
        ("mean", mean, ~share),
        ("sd", spread, ~share),
        ("share", mean, share),
    ):
        own = {"item": lines.labels[rows], "people": people[rows], "partition": whole[rows]}
        findings.add(metric, model, values[rows], subset=cohort, linked=arm, **own)


def record_differences(
    findings: Findings,
    metric: str,
    model: str,
    subset: str,
    pairs: list[tuple[Characteristics, Characteristics]],
    weights: Array | None = None,
) -> Array:
    """The absolute standardised differences of each pair; their mean and range are recorded."""
    gaps = np.abs([standardised_differences(a.values, b.values, weights) for a, b in pairs])
    a, b = pairs[0]
    spread = {"low": gaps.min(0), "high": gaps.max(0)} if len(pairs) > 1 else {}
    # Of a category with a masked level, the other levels would give that one away.
    counts = np.minimum(a.people(), b.people())
    people = [counts[a.columns == name].min() for name in a.columns]
    findings.add(metric, model, gaps.mean(0), subset=subset, item=a.labels, people=people, **spread)
    return np.asarray(gaps)


def arm_pairs(
    design: Design, columns: list[Column], cohort: pl.DataFrame
) -> list[tuple[Characteristics, Characteristics]]:
    """Each active arm with the control."""
    lines, arm = characteristics(columns, cohort), design.read(cohort).arm
    return [(lines.among(arm == a), lines.among(arm == 0)) for a in range(1, len(design.arms))]


def imbalance(design: Design, columns: list[Column], cohort: pl.DataFrame) -> tuple[float, int]:
    """The omnibus chi-square of the arms on all covariates, and its degrees of freedom."""
    known = np.ma.masked_invalid(characteristics(columns, cohort).values)
    x, arm = ((known - known.mean(0)) / known.std(0)).filled(0), design.read(cohort).arm
    values, axes = np.linalg.eigh(x.T @ x / len(x))
    white = x @ axes[:, values > 1e-8] / np.sqrt(values[values > 1e-8])
    present = np.unique(arm)
    statistic = sum((white[arm == a].sum(0) ** 2).sum() / (arm == a).sum() for a in present)
    return float(statistic), max(white.shape[1] * (len(present) - 1), 1)


def randomisation_p(design: Design, columns: list[Column], trial: pl.DataFrame) -> float:
    return float(chi2.sf(*imbalance(design, columns, trial)))


def twins_imbalance(design: Design, columns: list[Column], twins: list[pl.DataFrame]) -> float:
    """The cohorts' summed chi-square as a normal score (Wilson and Hilferty 1931)."""
    statistic, freedom = np.sum([imbalance(design, columns, twin) for twin in twins], 0)
    variance = 2 / (9 * freedom)
    return float(((statistic / freedom) ** (1 / 3) - 1 + variance) / np.sqrt(variance))


def record_overlap(findings: Findings, trial: Array, target: Array) -> None:
    """From each patient's odds of being of the target."""
    size, beyond = effective_sample_size(trial), int((target > np.quantile(trial, 0.99)).sum())
    people = min(beyond, len(target) - beyond)
    findings.add("effective_sample_size", "weighting", size)
    findings.add("unlike_trial", "weighting", beyond / len(target), people=people)
    findings.check(checks.EFFECTIVE_SIZE, size)
    findings.check(checks.OVERLAP, beyond / len(target), people=people)
    edges = np.arange(-6, 6.01, 0.5)
    for name, odds in (("trial", trial), ("target", target)):
        counts = np.histogram(np.log(odds * len(trial) / len(target)).clip(-5.9, 5.9), edges)[0]
        used = slice(np.flatnonzero(counts)[0], np.flatnonzero(counts)[-1] + 1)
        shares, bins = counts[used] / len(odds), {"x": edges[used] + 0.25, "people": counts[used]}
        findings.add("overlap", "real", shares, subset=name, partition=name, **bins)


def record_suggestions(
    findings: Findings, design: Design, columns: list[Column], trial: pl.DataFrame, threshold: float
) -> None:
    rows = as_numbers(columns, trial)
    both, people = {"pearson": pearson(rows), "spearman": spearman(rows)}, people_behind(rows)
    for a, b in suggestions(design.parents(), both["pearson"], both["spearman"], threshold)[:20]:
        findings.add(
            "suggested_edge",
            "real",
            [matrix[a, b] for matrix in both.values()],
            subset=list(both),
            item=f"[{design.covariates[a]}, {design.covariates[b]}]",
            people=people[a, b],
        )
