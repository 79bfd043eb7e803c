"""Splits by a hash of the seed and the person's id, so that a data refresh moves nobody."""

from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray


def _scramble(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's output function. Polars' own hash may change between its releases."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _bits(ids: pl.Series) -> NDArray[np.uint64]:
    # An id is the same person whether a file spells it 7 or "7", whatever the other ids are.
    numbers = ids.cast(pl.Int64, strict=False)
    bits = numbers.fill_null(0).to_numpy().astype(np.uint64)
    if not ids.dtype.is_integer():
        other = numbers.is_null() | (numbers.cast(ids.dtype) != ids)
        texts = ids.filter(other).cast(pl.String).fill_null("")
        digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
        bits[other.to_numpy()] = np.frombuffer(digests, "<u8")
    return bits


def position(ids: pl.Series, seed: int) -> NDArray[np.float64]:
    """Each id's fixed place in [0, 1), uniform and independent between seeds."""
    key = _scramble(np.array([seed], np.uint64))
    return (_scramble(_scramble(_bits(ids)) ^ key) >> np.uint64(11)) / float(1 << 53)


def split(ids: pl.Series, seed: int, *, validation: float, test: float) -> pl.Series:
    """'train', 'validation' or 'test' for each id, with the given shares of all people."""
    part = np.digitize(position(ids, seed), [test, test + validation])
    return pl.Series("split", ["test", "validation", "train"]).gather(part)


def folds(ids: pl.Series, seed: int, count: int) -> NDArray[np.int64]:
    """Each id's fold, from 0 to `count` - 1."""
    return (position(ids, seed) * count).astype(np.int64)
