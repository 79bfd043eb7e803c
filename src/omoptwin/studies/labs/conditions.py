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
RARE, DONORS = 5, 20
"""A combination is rare below so many series. With too few such, all series deal theirs out."""
AGE_BLUR, BLURRED_ROWS = 3, 30_000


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
        level, count = (settings.drugs.level, settings.drugs.top) if settings.drugs else ("", 0)
        return cls.top(training, level, count, settings.further())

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

    def blurred(self, mix: pl.DataFrame, seed: int, *, exact_age: bool = False) -> pl.DataFrame:
        """The mix several times over, in a form that singles out no patient.

        Rare combinations deal their conditions out among each other, and ages move a little.
        """
        if not self.names:
            return mix
        flags = [name for name in self.further if name != "age"]
        rng, copies = np.random.default_rng(seed), -(-BLURRED_ROWS // mix.height)
        bits = self.model_copy(update={"further": flags}).encode(mix)
        _, kind, counts = np.unique(
            np.packbits(bits > 0, 1), axis=0, return_inverse=True, return_counts=True
        )
        rare = counts[kind] < RARE
        donors = bits[rare] if rare.sum() >= DONORS else bits
        bits, rare = np.tile(bits, (copies, 1)), np.tile(rare, copies)
        picks = rng.integers(len(donors), size=(rare.sum(), bits.shape[1]))
        bits[rare] = np.take_along_axis(donors, picks, 0)

        rows, on = (
            pl.concat([mix] * copies),
            dict(zip([*self.drug_ids, *flags], bits.T, strict=True)),
        )
        columns = [pl.lit(pl.Series(name, on[name], mix.schema[name])) for name in flags]
        if self.drug_ids:
            each = [
                pl.when(pl.Series(on[d] > 0)).then(pl.lit(d, pl.Int64))
                for d in sorted(self.drug_ids)
            ]
            columns.append(pl.concat_list(each).list.drop_nulls().alias("drugs"))
        if "age" in self.further and not exact_age:
            moved = pl.col("age") + pl.Series(rng.integers(-AGE_BLUR, AGE_BLUR + 1, rows.height))
            columns.append(moved.clip(pl.min("age"), pl.max("age")).cast(mix.schema["age"]))
        return rows.with_columns(columns)


def matrix(series: pl.DataFrame) -> NDArray[np.float64]:
    """The `values` as (series, length)."""
    return series["values"].explode().to_numpy().reshape(series.height, -1)
