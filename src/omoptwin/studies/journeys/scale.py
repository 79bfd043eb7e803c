"""Normal scores that are exact in the tails, where the patients of a watch list are."""

from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr

from omoptwin.arrays import Floats
from omoptwin.nn.columns import Continuous
from omoptwin.studies.journeys.cells import REACH

FEW_VALUES = 30


class Scale(Continuous):
    """Knots are evenly spaced in the score.

    Evenly spaced in probability, one straight line would span the whole upper tail of a skewed
    measure, and the sickest patients' bands would be far too wide.
    """

    GRID: ClassVar[Floats] = np.r_[0, ndtr(np.linspace(-REACH, REACH, 661)), 1]

    values: list[float] = []  # noqa: RUF012
    """The only possible values, where few recur: grades of 0, 0.5 and 1, or visits by the week."""

    @classmethod
    def fit(cls, column: pl.Series) -> Self:
        known = column.cast(pl.Float64).drop_nans().drop_nulls()
        few = known.n_unique() <= min(FEW_VALUES, len(known) / 5)
        values = known.unique().sort().to_list() if few else []
        return super().fit(column).model_copy(update={"values": values})

    def decode(self, scores: NDArray[Any]) -> pl.Series:
        decoded = super().decode(scores.clip(-REACH, REACH))
        if not self.values:
            return decoded
        values, numbers = np.array(self.values), decoded.to_numpy()
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, numbers)]
        return pl.Series(self.name, nearest).set(decoded.is_null(), None).cast(decoded.dtype)
