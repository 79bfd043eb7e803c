"""Columns as numbers and back: one bounded, invertible transform each, fitted on training rows."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import ndtr, ndtri

from omoptwin.arrays import Floats
from omoptwin.errors import InputError, suggest

log = logging.getLogger(__name__)

KNOTS = 201
MAX_LEVELS = 200
FEW_VALUES = 10
YES, NO = {"1", "yes", "y", "t"}, {"0", "no", "n", "f"}
"""As `level_keys` spells them."""
DTYPES = {"integer": pl.Int64, "float": pl.Float64, "boolean": pl.Boolean, "text": pl.String}


def decimals(values: Floats) -> int:
    """The number of decimals with which nearly all of the values are written."""
    exact = (
        places
        for places in range(10)
        if np.mean(np.isclose(values, values.round(places), rtol=2e-7, atol=0)) >= 0.99
    )
    return next(exact, 10)


class Continuous(BaseModel):
    """Normal scores, through the quantile function. Decoded values stay in the training range."""

    GRID: ClassVar[Floats] = np.linspace(0, 1, KNOTS)
    """The probabilities of `quantiles`."""

    type: Literal["continuous"] = "continuous"
    name: str
    dtype: Literal["integer", "float"]
    missing: bool
    """Whether any training value was missing."""
    quantiles: list[float]
    decimals: int

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        values = _floats(column)
        known = values[~np.isnan(values)]
        return cls(
            name=column.name,
            dtype="integer" if column.dtype.is_integer() else "float",
            missing=len(known) < len(values),
            quantiles=np.quantile(known, cls.GRID).tolist(),
            decimals=decimals(known),
        )

    def encode(self, column: pl.Series, rng: np.random.Generator | None = None) -> Floats:
        """NaN where missing. With `rng`, equal values spread over their share of the normal."""
        values, grid = _floats(column), self.GRID
        # All that would round to the value: its share includes a point mass, such as zeros.
        half = 0.5 * 10.0**-self.decimals
        low, high = (np.interp(values + side, self.quantiles, grid) for side in (-half, half))
        place = low + (high - low) * (rng.random(len(values)) if rng else 0.5)
        return np.asarray(ndtri(place.clip(0.1 / KNOTS, 1 - 0.1 / KNOTS)))

    def decode(self, scores: NDArray[Any]) -> pl.Series:
        values = np.interp(ndtr(scores), self.GRID, self.quantiles)
        rounded = values.round(self.decimals).clip(self.quantiles[0], self.quantiles[-1])
        return pl.Series(self.name, rounded, nan_to_null=True).cast(DTYPES[self.dtype])


class Categorical(BaseModel):
    """Codes 0, 1, ... for the levels, and the next code for a missing or unknown value."""

    type: Literal["categorical"] = "categorical"
    name: str
    dtype: Literal["integer", "float", "boolean", "text"]
    missing: bool
    levels: list[str]

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        ordered = column.drop_nulls().unique().sort()
        spelled = pl.DataFrame({"text": _texts(ordered), "key": level_keys(ordered)}).drop_nulls()
        levels = spelled.unique("key", keep="first", maintain_order=True)["text"].to_list()
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"Column '{column.name}' has {len(levels):,} categories; the limit is "
                f"{MAX_LEVELS}. Leave it out if it is an id or free text, or group its values."
            )
        kinds = {pl.Int64: "integer", pl.Float64: "float", pl.Boolean: "boolean"}
        wide = pl.Int64 if column.dtype.is_integer() else column.dtype.base_type()
        dtype: Any = kinds.get(pl.Float64 if column.dtype.is_float() else wide, "text")
        missing = _texts(column).has_nulls()
        return cls(name=column.name, dtype=dtype, missing=missing, levels=levels)

    @property
    def size(self) -> int:
        """The number of codes that training rows have."""
        return len(self.levels) + self.missing

    def encode(self, column: pl.Series) -> NDArray[np.int64]:
        codes = {key: code for code, key in enumerate(_keys(tuple(self.levels)))}
        # Each distinct value is spelled out once, however long the column.
        texts = _texts(column)
        distinct = texts.unique(maintain_order=True)
        known = [codes.get(key, len(self.levels)) for key in _keys(tuple(distinct))]
        return texts.replace_strict(distinct, known, return_dtype=pl.Int64).to_numpy()

    def decode(self, codes: NDArray[np.int64]) -> pl.Series:
        levels = pl.Series(self.name, [*self.levels, None], pl.String)
        typed = levels == "true" if self.dtype == "boolean" else levels.cast(DTYPES[self.dtype])
        return typed.gather(codes)


Column = Continuous | Categorical


def level_keys(column: pl.Series) -> pl.Series:
    """Equal for values that name one category: 1, 1.0 and true; Placebo and PLACEBO."""
    keys = _texts(column).str.to_lowercase().str.replace(r"^(-?\d+)\.0+$", "${1}")
    return keys.replace({"true": "1", "false": "0"})


@lru_cache(256)
def _keys(texts: tuple[str | None, ...]) -> list[str]:
    return level_keys(pl.Series(texts, dtype=pl.String)).to_list()


def keys_of(values: Sequence[str]) -> set[str]:
    """The `level_keys` of a setting's values."""
    return set(_keys(tuple(values)))


def text_columns(columns: Iterable[Column]) -> list[str]:
    """To be read as written: a few new codes, such as 250.10, could pass for numbers."""
    return [column.name for column in columns if column.dtype == "text"]


def as_number(column: Column, values: pl.Series) -> Floats:
    """A number as it is and a category as its code, NaN where missing."""
    if isinstance(column, Continuous):
        return values.cast(pl.Float64).to_numpy()
    codes = column.encode(values)
    return np.where(codes < len(column.levels), codes, np.nan)


def as_numbers(columns: Sequence[Column], frame: pl.DataFrame) -> Floats:
    return np.column_stack([as_number(column, frame[column.name]) for column in columns])


def within_range(column: Column, values: pl.Series) -> pl.Series:
    """Whether training had such a value. A missing one passes."""
    if isinstance(column, Continuous):
        return values.is_between(column.quantiles[0], column.quantiles[-1]).fill_null(True)
    return values.is_null() | pl.Series(column.encode(values) < len(column.levels))


def _texts(column: pl.Series) -> pl.Series:
    return (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)


def _floats(column: pl.Series) -> Floats:
    values = column.cast(pl.Float64, strict=False)
    if column.dtype.is_temporal() or values.null_count() > column.null_count():
        raise InputError(f"Column '{column.name}' must hold numbers, but has other values too.")
    if values.is_infinite().any():
        raise InputError(f"Column '{column.name}' has infinite values. Leave those cells empty.")
    return values.to_numpy()


def _infer(column: pl.Series) -> str:
    known = _texts(column).drop_nulls()
    if column.dtype.is_temporal():
        raise InputError(f"Column '{column.name}' holds dates. Turn them into ages or days.")
    if column.dtype.is_numeric():
        whole = (column.cast(pl.Float64).drop_nans().drop_nulls() % 1 == 0).all()
        return "categorical" if known.n_unique() <= (FEW_VALUES if whole else 2) else "continuous"
    numbers = known.cast(pl.Float64, strict=False).drop_nulls()
    if numbers.n_unique() > FEW_VALUES and 0.9 * len(known) < len(numbers) < len(known):
        raise InputError(
            f"Column '{column.name}' holds numbers and {len(known) - len(numbers)} cells of text. "
            "Correct or empty those cells, or set the column to categorical under 'types'."
        )
    return "categorical"


def fit_columns(frame: pl.DataFrame, types: Mapping[str, str]) -> list[Column]:
    """A transform for each column, of the type that `types` gives it or else the one inferred."""
    for name in types.keys() - set(frame.columns):
        raise InputError(f"'types' names an unused column '{name}'. {suggest(name, frame.columns)}")
    columns: list[Column] = []
    for column in frame:
        if _texts(column).is_null().all():
            raise InputError(f"Column '{column.name}' is empty. Leave it out of the study.")
        kind = types.get(column.name) or _infer(column)
        log.info("Column '%s' is %s", column.name, kind)
        columns.append((Continuous if kind == "continuous" else Categorical).fit(column))
    return columns


def design_matrix(columns: list[Column], frame: pl.DataFrame) -> Floats:
    """Normal scores and indicators, without NaN, for baselines, classifiers and distances."""
    parts = [np.empty((frame.height, 0))]
    for column in columns:
        if isinstance(column, Continuous):
            scores = column.encode(frame[column.name])[:, None]
            parts += [np.nan_to_num(scores), *([np.isnan(scores)] if column.missing else [])]
        else:
            parts.append(column.encode(frame[column.name])[:, None] == np.arange(column.size))
    return np.hstack(parts, dtype=np.float64)
