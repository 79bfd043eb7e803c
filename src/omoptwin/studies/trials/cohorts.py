"""Whole twin cohorts, randomised in the trial's ratio, in batches of bounded size."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
import polars as pl

from omoptwin.arrays import Array

BATCH = 32_768


class Drawer(Protocol):
    allocation: list[float]

    def draw(self, given: pl.DataFrame, arm: Array, rng: np.random.Generator) -> pl.DataFrame: ...


def randomise(allocation: list[float], cohorts: int, size: int, rng: np.random.Generator) -> Array:
    """Arms in the given ratio as nearly as the size allows, in random order within each cohort."""
    places = rng.permuted((np.arange(size) + rng.random((cohorts, 1))) / size, axis=1)
    return np.searchsorted(np.cumsum(allocation)[:-1], places.ravel())


def cohorts(
    source: Drawer,
    size: int,
    replicates: int,
    rng: np.random.Generator,
    given: pl.DataFrame | None = None,
    shown: pl.DataFrame | None = None,
) -> Iterator[pl.DataFrame]:
    """Cohorts numbered from 1. With `given`, each has a twin of each of its rows, in order.

    The columns of `shown` then replace or join the twins': the conditions as the user wrote them.
    """
    together = max(BATCH // size, 1)
    for first in range(0, replicates, together):
        numbers = np.arange(first, min(first + together, replicates)) + 1
        for start in range(0, size, BATCH):
            count = min(BATCH, size - start)
            rows = np.tile(np.arange(start, start + count), len(numbers))
            arm = randomise(source.allocation, len(numbers), count, rng)
            twins = source.draw(pl.DataFrame() if given is None else given[rows], arm, rng)
            kept = [] if shown is None else shown[rows].get_columns()
            yield twins.with_columns(*kept, replicate=numbers.repeat(count))
