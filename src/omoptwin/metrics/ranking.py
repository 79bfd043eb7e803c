"""Ranks drugs by how differently a value is distributed in exposed and unexposed series."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.stats import ks_2samp, kstwo

Floats = NDArray[np.float64]
# Up to this size of the larger sample, scipy's two-sample test is exact by default.
EXACT_UP_TO = 10_000
ALPHA = 0.05


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment for the family of all these tests."""
    order = np.argsort(p_values, stable=True)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _p_values(
    ordered: Floats, exposed: list[NDArray[np.int64]], statistic: Floats, counts: NDArray[np.int64]
) -> Floats:
    """Two-sided p-values, as scipy's ks_2samp gives them."""
    others = len(ordered) - counts
    large = np.maximum(counts, others) > EXACT_UP_TO
    p_values = np.empty(len(counts))
    p_values[large] = kstwo.sf(statistic[large], np.round(counts * others / len(ordered))[large])
    for drug in np.flatnonzero(~large):
        p_values[drug] = ks_2samp(ordered[exposed[drug]], np.delete(ordered, exposed[drug])).pvalue
    return p_values.clip(0, 1)


def ks_ranking(values: Floats, exposures: pl.DataFrame, min_exposed: int) -> pl.DataFrame:
    """The two-sample Kolmogorov-Smirnov test of each drug, with Holm's correction.

    `exposures` has a `row` of `values` and a `concept_id`, each pair once. Drugs with fewer than
    `min_exposed` rows on either side are not tested. Significant drugs rank first, by statistic.

    The values are sorted once. The two distribution functions are furthest apart just before or
    at an exposed value, so a drug's test needs only the places of its own rows.
    """
    total = len(values)
    order = np.argsort(values, stable=True)
    ordered, places = values[order], np.argsort(order)
    drugs = (
        exposures.group_by("concept_id")
        .len("exposed")
        .filter(pl.col("exposed").is_between(min_exposed, total - min_exposed))
        .sort("concept_id")
        .with_row_index("drug")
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
    p_adjusted = holm(_p_values(ordered, np.split(place, firsts[1:]), statistic, counts))
    return (
        drugs.select(
            "concept_id",
            exposed=counts,
            ks_statistic=statistic,
            p_adjusted=p_adjusted,
            significant=p_adjusted < ALPHA,
            mean_exposed=sums / counts,
            mean_unexposed=(ordered.sum() - sums) / (total - counts),
        )
        .sort("significant", "ks_statistic", "concept_id", descending=[True, True, False])
        .with_columns(rank=pl.int_range(1, pl.len() + 1))
    )
