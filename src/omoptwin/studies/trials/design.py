"""A trial's roles and graph, as every step and the saved model know them."""

from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from omoptwin.arrays import Array
from omoptwin.tables import Tables

Value = bool | int | float | str


class Outcomes(NamedTuple):
    arm: Array
    """0 is the control."""
    value: Array
    """The time, or the outcome as a number."""
    event: Array
    """Whether the value was seen rather than censored."""

    def among(self, rows: Array) -> "Outcomes":
        return Outcomes(*(part[rows] for part in self))


class Design(BaseModel):
    kind: Literal["survival", "binary", "continuous"]
    covariates: list[str]
    """In the order in which they are generated: conditioning ones first, causes before effects."""
    conditioned: list[str]
    any_conditions: bool
    """Whether the settings leave open which covariates a population brings."""
    edges: list[tuple[str, str]]
    arm: str
    arms: list[Value]
    """As the trial writes them, the control first."""
    time: str | None
    outcome: str
    """The column of the event, or of the outcome."""
    flags: list[Value]
    """How the trial writes "no event" and "event"."""
    layout: list[str]
    """All columns, in the order of the settings."""

    @classmethod
    def of(cls, training: Tables) -> Self:
        return cls.model_validate_json(training["design"].item())

    def table(self) -> pl.DataFrame:
        return pl.DataFrame({"json": [self.model_dump_json()]})

    def parents(self) -> list[tuple[int, ...]]:
        place = {name: index for index, name in enumerate(self.covariates)}
        return [
            tuple(sorted(place[cause] for cause, effect in self.edges if effect == name))
            for name in self.covariates
        ]

    def read(self, frame: pl.DataFrame) -> Outcomes:
        arm = frame[self.arm].replace_strict(self.arms, range(len(self.arms))).to_numpy()
        value = frame[self.outcome] == self.flags[1] if self.flags else frame[self.outcome]
        if self.time:
            return Outcomes(arm, frame[self.time].cast(pl.Float64).to_numpy(), value.to_numpy())
        return Outcomes(arm, value.cast(pl.Float64).to_numpy(), np.ones(len(arm), bool))

    def information(self, seen: Outcomes) -> Array:
        """For each arm: its events, the rarer of a binary outcome's values, or its patients."""
        counted = np.bincount(seen.arm, seen.event, len(self.arms))
        if self.kind == "binary":
            ones = np.bincount(seen.arm, seen.value, len(self.arms))
            counted = np.minimum(ones, counted - ones)
        return counted.astype(np.int64)

    def write_arm(self, arm: Array) -> pl.Series:
        return pl.Series(self.arm, self.arms).gather(arm)

    def write_event(self, event: Array) -> pl.Series:
        return pl.Series(self.outcome, self.flags).gather(event.astype(np.int64))
