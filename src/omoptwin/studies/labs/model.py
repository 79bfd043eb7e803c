"""A trained generator with its scale and conditions: what is stored, and what draws series."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from omoptwin.nn.stack import restore
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.labs.conditions import Conditions, Matrix
from omoptwin.studies.labs.fitting import padded
from omoptwin.studies.labs.network import Architecture, Generator
from omoptwin.studies.labs.scale import NormalScores, Scale, Standardised


@dataclass(frozen=True)
class SeriesModel:
    generator: Generator
    """A stack of one, on the CPU."""
    scale: Scale
    conditions: Conditions

    @classmethod
    def load(cls, model: Model) -> Self:
        shape = Architecture(**model.description["architecture"])
        length, width = (model.tensors[f"output.{k}"].shape[2] for k in ("level", "patterns"))
        network = Generator(1, length, width, shape, generator(0))
        restore(network, model.tensors)
        scale = (Standardised if shape.noise else NormalScores)(model.tensors["scale"])
        return cls(network, scale, Conditions.model_validate(model.description["conditions"]))

    def draw(self, conditions: Matrix, rng: torch.Generator) -> NDArray[np.float64]:
        """One series, in the lab's unit, for each row of conditions."""
        given = padded(conditions, self.generator.output.patterns.shape[2])[None]
        return self.scale.decode(self.generator.draw(given, rng)[0])

    def simulate(
        self, mix: pl.DataFrame, rows: NDArray[np.int64], rng: torch.Generator
    ) -> pl.DataFrame:
        """Series with the conditions that `mix` has at `rows`."""
        values = self.draw(self.conditions.encode(mix)[rows], rng)
        series = pl.Series("values", values.ravel()).reshape(values.shape).arr.to_list()
        return series.to_frame().hstack(mix[rows])


def stored(
    tensors: dict[str, NDArray[np.float32]],
    shape: Architecture,
    scale: Scale,
    conditions: Conditions,
) -> Model:
    description = {"architecture": asdict(shape), "conditions": conditions.model_dump()}
    return Model("labs", description, {**tensors, "scale": scale.table})
