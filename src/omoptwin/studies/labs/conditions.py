"""The vector c: which drugs overlap a series and, if asked, age, sex and diagnoses."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from omoptwin.config.labs import Labs
from omoptwin.tables import Tables

Matrix = NDArray[np.float32]
AGE_CENTRE, AGE_UNIT = 60, 20


class Conditions(BaseModel):
    level: str
    drug_ids: list[int]
    drug_names: list[str]
    further: list[str]
    """The columns after the drugs': `age`, `sex` (1 for female) and `condition_NAME`."""

    @classmethod
    def top(cls, training: Tables, level: str, count: int, further: Sequence[str] = ()) -> Self:
        drugs = training["drugs"].filter(level=level).sort("rank").head(count)
        ids, names = drugs["concept_id"].to_list(), drugs["name"].to_list()
        # Classes of different codes can share a name, and so can ingredients.
        names = [f"{n} ({i})" if names.count(n) > 1 else n for i, n in zip(ids, names, strict=True)]
        return cls(level=level, drug_ids=ids, drug_names=names, further=list(further))

    @classmethod
    def of(cls, settings: Labs, training: Tables) -> Self:
        further = [
            *sorted(set(settings.demographics)),
            *(f"condition_{n}" for n in settings.conditions),
        ]
        level, count = (settings.drugs.level, settings.drugs.top) if settings.drugs else ("", 0)
        return cls.top(training, level, count, further)

    @property
    def names(self) -> list[str]:
        words = {"sex": "female sex", "age": f"age over {AGE_CENTRE}"}
        return [
            *self.drug_names,
            *(words.get(c, c.removeprefix("condition_")) for c in self.further),
        ]

    def encode(self, series: pl.DataFrame) -> Matrix:
        """From training's `series`, or from simulated ones, which list their `drugs`."""
        drugs = pl.col("drugs" if "drugs" in series.columns else f"conditions_{self.level}")
        columns = [drugs.list.contains(drug).alias(str(drug)) for drug in self.drug_ids]
        for name in self.further:
            column = pl.col(name)
            columns.append((column - AGE_CENTRE) / AGE_UNIT if name == "age" else column)
        if not columns:
            return np.zeros((series.height, 0), np.float32)
        return np.ascontiguousarray(series.select(columns).cast(pl.Float32).to_numpy())

    def mix(self, series: pl.DataFrame) -> pl.DataFrame:
        """The conditions of real series, as simulated series carry them."""
        drugs = pl.Series("drugs", [[]], pl.List(pl.Int64)).new_from_index(0, series.height)
        if self.drug_ids:
            own = pl.element().filter(pl.element().is_in(self.drug_ids)).sort()
            drugs = series[f"conditions_{self.level}"].list.eval(own).alias("drugs")
        return drugs.to_frame().with_columns(series[name].floor() for name in self.further)


def matrix(series: pl.DataFrame) -> NDArray[np.float64]:
    """The `values` as (series, length)."""
    return series["values"].explode().to_numpy().reshape(series.height, -1)
