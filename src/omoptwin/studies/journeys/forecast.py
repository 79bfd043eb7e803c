"""What many twins of a patient say: risks, the last visit, and bands for the next visit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from scipy.special import ndtri

from omoptwin.arrays import Array
from omoptwin.nn.columns import Column, Continuous
from omoptwin.studies.journeys.models import Fitted
from omoptwin.studies.journeys.network import State
from omoptwin.studies.journeys.rollout import ending_logits, roll, select
from omoptwin.studies.journeys.simulation import batch_size

BAND = (0.05, 0.95)
FEWEST_DRAWS = 10


def risks(fitted: Fitted, state: State, *, finish: bool) -> Array:
    """The chance of another visit, then of each ending. Exact: nothing is simulated."""
    barred = torch.tensor(fitted.coding.ongoing) if finish else None
    return ending_logits(fitted.gan, state, barred)[0].double().softmax(1).numpy()


def repeated(fitted: Fitted, state: State, count: int) -> Iterator[tuple[slice, State]]:
    """The state of `count` twins of each journey, a batch of journeys at a time."""
    total, size = state["latent"].shape[1], max(batch_size(fitted) // count, 1)
    for start in range(0, total, size):
        rows = torch.arange(start, min(start + size, total))
        yield slice(start, start + size), select(state, rows.repeat_interleave(count))


def weighted_quantile(values: Array, weights: Array, level: float) -> Array:
    return np.asarray(np.quantile(values, level, axis=1, weights=weights, method="inverted_cdf"))


@dataclass(frozen=True)
class Outlook:
    """A row per journey. Column 0 is its ending now; the others are twins who come again."""

    more: Array
    """The number of further visits."""
    chance: Array
    dropout: Array
    """The chance of this column and of its being a drop-out."""
    next_visit: Array
    """(journeys, twins, columns), as scores."""

    def further_visits(self, level: float) -> Array:
        return weighted_quantile(self.more, self.chance, level)

    def dropout_within(self, horizon: int) -> Array:
        return np.asarray((self.dropout * (self.more < horizon)).sum(1))


def outlooks(
    fitted: Fitted, state: State, count: int, rng: torch.Generator, *, finish: bool
) -> Iterator[tuple[slice, Outlook]]:
    """The first step's risk is known exactly, so every twin is spent on the steps after it."""
    gan, dropout = fitted.gan, np.array(fitted.coding.dropout)
    barred = torch.tensor(fitted.coding.ongoing) if finish else None
    now = risks(fitted, state, finish=finish)
    for rows, copies in repeated(fitted, state, count):
        values, copies = gan.advance(copies, rng)
        possible = gan.within(copies).numpy().reshape(-1, count)
        drawn = roll(gan, copies, rng, barred)
        more = (1 + drawn.lengths.numpy().reshape(-1, count)) * possible
        drops = dropout[drawn.endings.numpy()].reshape(-1, count) & possible
        onward = now[rows, :1].repeat(count, 1) / count
        yield (
            rows,
            Outlook(
                np.pad(more, ((0, 0), (1, 0))),
                np.column_stack([now[rows, 1:].sum(1), onward]),
                np.column_stack([now[rows, 1:] @ dropout, onward * drops]),
                values.numpy().reshape(len(more), count, -1),
            ),
        )


def _shares(draws: Array, levels: int) -> Array:
    counts = np.column_stack([(draws == level).sum(1) for level in range(levels)])
    return np.asarray((counts + 1 / levels) / (counts.sum(1, keepdims=True) + 1))


def next_value(column: Column, draws: Array, actual: Array) -> pl.DataFrame:
    """The twins' forecast of one measure, if it is measured, in the units of `Coding.numbers`.

    `draws` is (journeys, twins) and `actual` what then happened, both as scores. `inside` is the
    share of a value's ties that lie within the band: with few distinct values, a band that
    includes its ends holds more than 90%.
    """
    count = (~np.isnan(draws)).sum(1)
    if not isinstance(column, Continuous):
        likeliest = _shares(draws, len(column.levels)).argmax(1)
        return pl.DataFrame({"forecast": np.where(count > 0, likeliest, np.nan)})
    ordered = np.sort(draws, 1)

    def quantile(level: float) -> pl.Series:
        # The k-th of n draws lies above a new one with chance k / (n + 1).
        rank = (np.rint(level * (count + 1)) - 1).clip(0, (count - 1).clip(0)).astype(int)
        return column.decode(ordered[np.arange(len(rank)), rank].astype(np.float64))

    below = (draws < actual[:, None]).sum(1) / (count + 1)
    up_to = ((draws <= actual[:, None]).sum(1) + 1) / (count + 1)
    inside = (up_to.clip(*BAND) - below.clip(*BAND)) / (up_to - below)
    bands = {"forecast": quantile(0.5), "low": quantile(BAND[0]), "high": quantile(BAND[1])}
    return pl.DataFrame({**bands, "inside": inside}).cast(pl.Float64).fill_null(np.nan)


def deviation(column: Column, draws: Array, actual: Array) -> Array:
    """How many SDs of the twins' normal scores the actual value lies from their mean.

    For a category, it is the normal deviate with the same chance of something as rare.
    """
    count = (~np.isnan(draws)).sum(1)
    if isinstance(column, Continuous):
        mean = np.nansum(draws, 1) / count.clip(1)
        variance = np.nansum((draws - mean[:, None]) ** 2, 1) / (count - 1).clip(1)
        # Twins may all agree, as on a usual zero. One unlike twin is the least they can vouch for.
        distance = np.abs(actual - mean) / np.sqrt(variance + 1 / count.clip(1) ** 2)
    else:
        shares = _shares(draws, len(column.levels))
        own = np.take_along_axis(shares, np.nan_to_num(actual).astype(int)[:, None], 1)
        distance = np.abs(ndtri((shares * (shares <= own)).sum(1) / 2))
    return np.where((count >= FEWEST_DRAWS) & ~np.isnan(actual), distance, np.nan)
