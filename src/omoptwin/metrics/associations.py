"""Whether synthetic rows keep the real rows' correlations and frequency tables."""

from itertools import combinations

import numpy as np
from scipy.stats import rankdata

from omoptwin.arrays import Array

CUTS = (-0.5, -0.3, -0.1, 0.1, 0.3, 0.5)
CLEAR = 3.5
"""A correlation is clear when it lies this many standard errors from zero."""
BINS = 10


def pearson(rows: Array) -> Array:
    """Correlations over the rows that have both values; 0 where a column does not vary."""
    known = (~np.isnan(rows)).astype(np.float64)
    centre = np.nansum(rows, 0) / known.sum(0).clip(1)
    x, pairs = np.nan_to_num(rows - centre), (known.T @ known).clip(1)
    sums = x.T @ known
    spread = (x * x).T @ known - sums**2 / pairs
    spread = np.where(spread > 1e-12 * pairs * (centre**2)[:, None], spread, np.inf)
    return np.asarray((x.T @ x - sums * sums.T / pairs) / np.sqrt(spread * spread.T))


def spearman(rows: Array) -> Array:
    return pearson(rankdata(rows, axis=0, nan_policy="omit"))


def pairs_of(correlations: Array) -> Array:
    return np.asarray(correlations[np.triu_indices(len(correlations), 1)])


def concordance(real: Array, synthetic: Array) -> float:
    """The share of pairs whose correlations fall in the same one of seven bins."""
    return float(
        np.mean(np.digitize(pairs_of(real), CUTS) == np.digitize(pairs_of(synthetic), CUTS))
    )


def correlation_error(real: Array, synthetic: Array) -> float:
    return float(np.abs(pairs_of(real - synthetic)).mean())


def association_kept(real: Array, synthetic: Array, n: int) -> float:
    """The slope of synthetic on clear real correlations: 1 if kept, 0 if lost, NaN if none."""
    a, b = pairs_of(real), pairs_of(synthetic)
    clear = np.abs(a) * np.sqrt(n) > CLEAR
    return float(a[clear] @ b[clear] / (a[clear] @ a[clear])) if clear.any() else np.nan


def frequency_scores(real: Array, synthetic: Array, order: int) -> dict[str, float]:
    """DATGAN's scores (Lederrey et al. 2022), averaged over the tables of `order` columns each.

    A column with many values is cut into ten bins of equal width, and NaN has its own bin.
    """
    both = np.vstack([real, synthetic])
    codes = np.column_stack([_bins(a, b) for a, b in zip(real.T, both.T, strict=True)])
    sizes, scores = codes.max(0) + 1, []
    for chosen in map(list, combinations(range(real.shape[1]), order)):
        cells = np.ravel_multi_index(tuple(codes[:, chosen].T), sizes[chosen])
        a, b = (
            np.bincount(part, minlength=cells.max() + 1) / len(part)
            for part in np.split(cells, [len(real)])
        )
        a, b = a[a + b > 0], b[a + b > 0]
        error = np.sqrt(np.mean((a - b) ** 2))
        varies = a.std() > 1e-12 and b.std() > 1e-12
        fit = (1 - error**2 / a.var(), np.corrcoef(a, b)[0, 1]) if varies else (np.nan, np.nan)
        scores.append((np.abs(a - b).mean(), error, error / a.mean(), *fit))
    # A nearly even table, such as a trial's arms, has a wild R² and correlation: hence medians.
    table = np.ma.masked_invalid(scores)
    typical = np.r_[table[:, :3].mean(0), np.ma.median(table[:, 3:], 0).filled(np.nan)].tolist()
    return dict(zip(("mae", "rmse", "srmse", "r2", "correlation"), typical, strict=True))


def _bins(real: Array, values: Array) -> Array:
    levels = np.unique(real[~np.isnan(real)])
    if len(levels) > BINS:
        cuts = np.linspace(levels[0], levels[-1], BINS + 1)[1:-1]
    else:
        cuts = (levels[1:] + levels[:-1]) / 2
    return np.where(np.isnan(values), len(cuts) + 1, np.digitize(values, cuts))
