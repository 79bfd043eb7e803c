"""The names of arrays' types, and how rows are drawn from them. It needs only numpy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Tensors = dict[str, Array]
"""A model's arrays, by name."""


def subsample(rows: Array, most: int, rng: np.random.Generator) -> Array:
    return rows if len(rows) <= most else rows[np.sort(rng.choice(len(rows), most, replace=False))]


def in_turn(rows: int, n: int, seed: int) -> NDArray[np.int64]:
    """`n` row numbers that use every row equally often, to within one."""
    return np.resize(np.random.default_rng(seed).permutation(rows), n)
