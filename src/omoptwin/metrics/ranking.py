"""Ranks drugs by how differently a value is distributed in exposed and unexposed series."""

import numpy as np
import polars as pl
from scipy.stats import ks_2samp, kstwo

from omoptwin.arrays import Floats

# Up to this size of the larger sample, scipy's two-sample test is exact by default.
EXACT_UP_TO = 10_000
ALPHA = 0.05


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment for the family of all these tests."""
    order = np.argsort(p_values, stable=True)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def ks_statistics(values: Floats, exposures: pl.DataFrame) -> pl.DataFrame:
    """Each drug's two-sample Kolmogorov-Smirnov statistic, with the count and the two means.

    `exposures` has a `row` of `values` and a `concept_id`, each pair once.

    The values are sorted once. The two distribution functions are furthest apart just before or
    at an exposed value, so a drug needs only the places of its own rows.
    """
    total = len(values)
    order = np.argsort(values, stable=True)
    ordered, places = values[order], np.argsort(order)
    drugs = (
        exposures.group_by("concept_id").len("exposed").sort("concept_id").with_row_index("drug")
    )
    pairs = exposures.join(drugs.select("concept_id", "drug"), on="concept_id")
    keys = pairs["drug"].to_numpy().astype(np.int64) * total + places[pairs["row"].to_numpy()]
    drug, place = np.divmod(np.sort(keys), max(total, 1))
    counts = drugs["exposed"].to_numpy().astype(np.int64)
    firsts = counts.cumsum() - counts

    # Differences between the two functions, times both sample sizes: exact integers.
    before, size = np.arange(len(drug)) - firsts[drug], counts[drug]
    at = (before + 1) * total - np.searchsorted(ordered, ordered, "right")[place] * size
    below = np.searchsorted(ordered, ordered, "left")[place] * size - before * total
    statistic = np.maximum.reduceat(np.maximum(at, below), firsts) / (counts * (total - counts))

    sums = np.add.reduceat(ordered[place], firsts)
    return drugs.select(
        "concept_id",
        exposed=counts,
        ks_statistic=statistic,
        mean_exposed=sums / counts,
        mean_unexposed=(ordered.sum() - sums) / (total - counts),
    )


def _p_values(values: Floats, exposures: pl.DataFrame, drugs: pl.DataFrame) -> Floats:
    """Two-sided p-values, as scipy's ks_2samp gives them."""
    counts, statistic = drugs["exposed"].to_numpy(), drugs["ks_statistic"].to_numpy()
    others = len(values) - counts
    large = np.maximum(counts, others) > EXACT_UP_TO
    p_values = np.empty(len(counts))
    p_values[large] = kstwo.sf(statistic[large], np.round(counts * others / len(values))[large])
    for drug in np.flatnonzero(~large):
        rows = exposures.filter(concept_id=drugs["concept_id"][int(drug)])["row"].to_numpy()
        p_values[drug] = ks_2samp(values[rows], np.delete(values, rows)).pvalue
    return p_values.clip(0, 1)


def with_ranks(drugs: pl.DataFrame) -> pl.DataFrame:
    """Significant drugs rank first, by statistic."""
    ordered = drugs.sort(
        "significant", "ks_statistic", "concept_id", descending=[True, True, False]
    )
    return ordered.with_columns(rank=pl.int_range(1, pl.len() + 1))


def ks_ranking(values: Floats, exposures: pl.DataFrame, min_exposed: int) -> pl.DataFrame:
    """Tests the drugs with `min_exposed` rows on either side, with Holm's correction."""
    counts = exposures.group_by("concept_id").len()
    common = counts.filter(pl.col("len").is_between(min_exposed, len(values) - min_exposed))
    exposures = exposures.join(common, on="concept_id", how="semi")
    drugs = ks_statistics(values, exposures)
    p_adjusted = holm(_p_values(values, exposures, drugs))
    return with_ranks(drugs.with_columns(p_adjusted=p_adjusted, significant=p_adjusted < ALPHA))
