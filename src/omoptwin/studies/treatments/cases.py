"""The prepared patients as arrays, and the outcome's scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.learners.encoding import Encoding
from omoptwin.tables import Tables

LEAST_PROPENSITY = 0.02


def seen_both_ways(propensity: Array) -> Array:
    """Whether patients like these both had the treatment and went without. False for NaN."""
    return np.asarray(np.minimum(propensity, 1 - propensity) >= LEAST_PROPENSITY)


def switched(inputs: Array, column: int, value: Array | float) -> Array:
    changed = inputs.copy()
    changed[:, column] = value
    return changed


class Outcome(BaseModel):
    binary: bool
    mean: float = 0.0
    spread: float = 1.0

    def predictions(self, scores: Array) -> Array:
        """Both classes' probabilities, or one column in the outcome's own unit."""
        return np.asarray(softmax(scores, 1) if self.binary else scores * self.spread + self.mean)


@dataclass(frozen=True)
class Cases:
    keys: pl.Series
    encoding: Encoding
    treatments: list[str]
    inputs: Array
    """The features, and then the treatments."""
    observed: Array

    @classmethod
    def of(cls, training: Tables) -> Self:
        encoding, given = Encoding.from_table(training["encoding"]), training["treatments"]
        inputs = np.hstack([encoding.matrix(training["features"]), given.to_numpy()], dtype="f4")
        people = training["people"]
        return cls(people["key"], encoding, given.columns, inputs, people["outcome"].to_numpy())

    @property
    def given(self) -> Array:
        return self.inputs[:, self.encoding.width :]

    @property
    def outcome(self) -> Outcome:
        if self.observed.dtype.kind == "i":
            return Outcome(binary=True)
        return Outcome(binary=False, mean=self.observed.mean(), spread=self.observed.std())

    @property
    def y(self) -> Array:
        """What the learners are given."""
        outcome = self.outcome
        return self.observed if outcome.binary else (self.observed - outcome.mean) / outcome.spread
