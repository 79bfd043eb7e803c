"""Table 1: features and treatments by outcome, with a test for each column."""

import warnings

import numpy as np
from scipy import stats

from omoptwin.arrays import Array
from omoptwin.metrics.balance import Characteristics
from omoptwin.report.findings import Findings


def p_value(values: Array, is_share: bool, group: Array) -> float:
    """Mann and Whitney's; chi-squared for a share, or Fisher's where under five are expected."""
    if is_share:
        table = np.bincount(2 * group + values.astype(int), minlength=4).reshape(2, 2)
        sparse = stats.contingency.expected_freq(table).min() < 5
        return float((stats.fisher_exact if sparse else stats.chi2_contingency)(table).pvalue)
    with warnings.catch_warnings():
        # Groups that are too small give NaN, which the page shows as such.
        warnings.simplefilter("ignore")
        a, b = values[group], values[~group]
        return float(stats.mannwhitneyu(a, b, nan_policy="omit").pvalue)


def people_revealed(lines: Characteristics, group: Array) -> Array:
    """For each line, the smallest count that its mean reveals in the group or in the rest.

    One count serves both, as either mean follows from the other and that of everyone.
    """
    counts = [lines.among(rows).people() for rows in (group, ~group)]
    least = np.min(counts, 0)
    return np.asarray(np.where(least > 0, least, np.max(counts, 0)))


def record_table_one(findings: Findings, lines: Characteristics, group: Array) -> None:
    """`group` marks the patients with the event, or with an outcome above the median."""
    share = lines.is_share
    for subset, rows in (("with", group), ("without", ~group)):
        part = lines.among(rows)
        (mean, spread), people = part.summary(), part.people()
        whole = np.where(share, np.char.add(lines.columns, f" {subset}"), "")
        for metric, values, kept in (
            ("share", mean, share),
            ("mean", mean, ~share),
            ("sd", spread, ~share),
        ):
            own = {"item": lines.labels[kept], "people": people[kept], "partition": whole[kept]}
            findings.add(metric, "real", values[kept], subset=subset, linked=True, **own)
    tests = [p_value(*line, group) for line in zip(lines.values.T, share, strict=True)]
    findings.add("p_value", "real", tests, item=lines.labels, linked=True)
