"""Features as a matrix without gaps. No outcome or label has a part in it."""

import logging
from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from omoptwin.arrays import Array
from omoptwin.errors import INPUT, InputError
from omoptwin.nn.columns import FEW_VALUES, Categorical, Column, fit_columns, level_keys
from omoptwin.sources.table import numbers, pick

log = logging.getLogger(__name__)

MOST_LEVELS = 75
RARE = 5
MAX_WIDTH = 5000
SKEWED = 1.5
"""Beyond this skewness a column becomes normal scores; otherwise it keeps its own spacing."""
FARTHEST = 6.0
"""In standard deviations. A slip of the decimal point must not swing a prediction."""


def pool_rare(column: pl.Series) -> pl.Series:
    """A categorical column of many levels, such as diagnoses, without its rarest ones."""
    keys = level_keys(column).alias("key")
    counts = keys.drop_nulls().value_counts().sort("count", "key", descending=[True, False])
    if counts.height <= FEW_VALUES:
        return column
    common = counts.head(MOST_LEVELS).filter(pl.col("count") >= RARE)["key"]
    return pl.select(pl.when(keys.is_in(common.implode())).then(column)).to_series()


class Feature(BaseModel):
    column: Annotated[Column, Field(discriminator="type")]
    moments: tuple[float, float] | None = None
    """The mean and standard deviation of a continuous column that is not skewed."""
    codes: list[int] = []
    """The categories that have an indicator. Of two, only the rarer has one."""

    @classmethod
    def fit(cls, column: Column, values: pl.Series) -> Self:
        if isinstance(column, Categorical):
            counts = np.bincount(column.encode(values), minlength=column.size)
            codes = [int(counts.argmin())] if column.size == 2 else list(range(column.size))
            return cls(column=column, codes=codes)
        known = values.cast(pl.Float64).drop_nans().drop_nulls().to_numpy()
        mean, spread = float(known.mean()), float(known.std()) or 1.0
        skewed = abs((((known - mean) / spread) ** 3).mean()) > SKEWED
        return cls(column=column, moments=None if skewed else (mean, spread))

    @property
    def width(self) -> int:
        return len(self.codes) or 1 + self.column.missing

    def encode(self, values: pl.Series) -> Array:
        if isinstance(self.column, Categorical):
            return np.asarray(self.column.encode(values)[:, None] == self.codes)
        if self.moments:
            scores = (values.cast(pl.Float64).to_numpy() - self.moments[0]) / self.moments[1]
        else:
            scores = self.column.encode(values)
        both = np.c_[np.nan_to_num(scores).clip(-FARTHEST, FARTHEST), np.isnan(scores)]
        return np.asarray(both[:, : self.width])


class Encoding(BaseModel):
    features: list[Feature]

    @classmethod
    def fit(cls, frame: pl.DataFrame, types: Mapping[str, str]) -> Self:
        pairs = zip(fit_columns(frame, types), frame, strict=True)
        encoding = cls(features=[Feature.fit(*pair) for pair in pairs])
        if encoding.width > MAX_WIDTH:
            raise InputError(
                f"The features make {encoding.width:,} numbers and indicators; the limit is "
                f"{MAX_WIDTH:,}. List fewer under 'features'."
            )
        return encoding

    @property
    def columns(self) -> list[Column]:
        return [feature.column for feature in self.features]

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def places(self) -> Array:
        """For each column of the matrix, the place of its feature."""
        return np.repeat(np.arange(len(self.features)), [f.width for f in self.features])

    def matrix(self, frame: pl.DataFrame) -> Array:
        parts = [feature.encode(frame[feature.column.name]) for feature in self.features]
        return np.hstack(parts, dtype=np.float32)

    def read(self, given: pl.DataFrame) -> tuple[Array, Array, Array]:
        """New patients' matrix, who is unlike anyone in training, and who is unreadable.

        A column that always had one of two categories has no way to say "neither".
        """
        frame = pick(given, [column.name for column in self.columns], INPUT)
        unlike, unreadable = np.zeros((2, frame.height), bool)
        for column in self.columns:
            values = frame[column.name]
            if isinstance(column, Categorical):
                present = level_keys(values).is_not_null().to_numpy()
                unknown = column.encode(values) == len(column.levels)
                odd, what = present & unknown, "a rare or new category, taken as missing"
                if len(column.levels) == 2 and not column.missing:
                    unreadable |= unknown
                    odd, present = unknown, present | unknown
                    what = "neither '{}' nor '{}', and get no prediction".format(*column.levels)
                unlike |= odd & (not column.missing)
            else:
                frame = frame.with_columns(values := numbers(values, INPUT))
                present = values.is_not_null().to_numpy()
                low, high = column.quantiles[0], column.quantiles[-1]
                odd = np.abs(values.to_numpy() - (low + high) / 2) > 0.75 * (high - low)
                unlike |= odd
                what = "a value far outside the training range; check its unit"
            gaps = ~present & (not column.missing)
            for rows, words in ((odd, what), (gaps, "no value, unlike all training patients")):
                if rows.any():
                    log.warning("Column '%s': %d rows have %s.", column.name, rows.sum(), words)
        return self.matrix(frame), unlike, unreadable

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"json": [self.model_dump_json()]})

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Self:
        return cls.model_validate_json(table.item())
