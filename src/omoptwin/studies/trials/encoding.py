"""All that the default model knows of a trial besides its weights, and the trial as tensors."""

from typing import Any, Self

import numpy as np
import polars as pl
import torch
from pydantic import BaseModel
from torch import Tensor

from omoptwin.arrays import Array
from omoptwin.metrics.survival import kaplan_meier
from omoptwin.nn.columns import Categorical, Column, Continuous
from omoptwin.studies.trials.bins import Bins, Clock
from omoptwin.studies.trials.cascade import Cascade
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.families import LOOSE, Censoring, Family, Hazard, Levels, Observed
from omoptwin.studies.trials.terms import Terms

STIFFNESS = 60.0
"""Keeps a covariate's distribution as smooth as `bins` made it, unless the data insist."""


def tensor(values: Any, device: torch.device) -> Tensor:
    array = np.array(values)
    return torch.from_numpy(array.astype(np.float32) if array.dtype == float else array).to(device)


class Encoding(BaseModel):
    design: Design
    covariates: list[Bins]
    outcome: Bins | None
    clocks: list[Clock]
    """For survival: that of the events and, unless nobody was censored, that of censoring."""
    rates: list[list[list[float]]] = []
    """For each clock and bin: events and exposure per patient, and the share still followed."""
    terms: Terms
    allocation: list[float]
    patients: int
    hidden: int
    cell_scale: float = 1.0
    """Turns what the outcome's cell adds to a tilt into what it adds to a mean."""

    @classmethod
    def fit(cls, design: Design, columns: list[Column], frame: pl.DataFrame, hidden: int) -> Self:
        seen, outcome, clocks = design.read(frame), None, []
        if design.time:
            censored_last = not seen.event[seen.value == seen.value.max()].all()
            for rows, last in ((seen.event, not censored_last), (~seen.event, censored_last)):
                if rows.any():
                    clocks.append(Clock.fit(frame[design.time].filter(rows), last=last))
        elif design.kind == "binary":
            flags = pl.Series(design.outcome, seen.value.astype(np.int64))
            outcome = Bins.fit(Categorical.fit(flags), flags).model_copy(update={"means": [0, 1]})
        else:
            outcome = Bins.fit(Continuous.fit(frame[design.outcome]), frame[design.outcome])
        covariates = [Bins.fit(column, frame[column.name]) for column in columns]
        encoding = cls(
            design=design,
            covariates=covariates,
            outcome=outcome,
            clocks=clocks,
            terms=Terms.fit([bins.column for bins in covariates], frame),
            allocation=(np.bincount(seen.arm) / frame.height).tolist(),
            patients=frame.height,
            hidden=hidden,
        )
        for clock, (readings, own) in zip(clocks, encoding._readings(frame), strict=True):
            bins = np.arange(clock.bins)
            events = np.bincount(readings[own].astype(int), minlength=clock.bins) + 0.1
            exposure = (readings[:, None] - bins).clip(0, 1).sum(0) + 0.1
            middles = np.quantile(seen.value[own], (bins + 0.5) / clock.bins)
            followed = kaplan_meier(seen.value, ~own, np.nextafter(middles, -np.inf))
            per_patient = np.array([events / frame.height, exposure / frame.height, followed])
            encoding.rates.append(per_patient.tolist())
        return encoding

    @property
    def columns(self) -> list[Column]:
        return [bins.column for bins in self.covariates]

    def outcome_scale(self) -> tuple[float, float]:
        """The mean and unit of an outcome without time. A binary one's index is its log odds."""
        assert self.outcome
        means, shares = np.array(self.outcome.means), self.outcome.shares
        centre = float(shares @ means)
        return centre, 1.0 if self.design.flags else float(shares @ (means - centre) ** 2) ** 0.5

    def _readings(self, frame: pl.DataFrame) -> list[tuple[Array, Array]]:
        _, time, event = self.design.read(frame)
        rng = np.random.default_rng(0)
        # At a tie the event comes first, and the censoring after it.
        roles = zip(self.clocks, (event, ~event), (1, -1), strict=False)
        return [(clock.encode(time, own, side, rng), own) for clock, own, side in roles]

    def cascade(self, models: int, rng: torch.Generator) -> Cascade:
        def levels(bins: Bins, features: Array, stiffness: float = LOOSE) -> Levels:
            return Levels(tensor(features, rng.device), tensor(bins.shares, rng.device), stiffness)

        families: list[Family] = [
            levels(bins, bins.features()[0], STIFFNESS) for bins in self.covariates
        ]
        if self.outcome:
            centre, spread = self.outcome_scale()
            families.append(levels(self.outcome, (np.c_[self.outcome.means] - centre) / spread))
        families += [Hazard(*tensor(rates, rng.device)) for rates in self.rates[:1]]
        families += [Censoring(*tensor(rates, rng.device)) for rates in self.rates[1:]]
        arms = len(self.allocation)
        return Cascade(models, self.design.parents(), families, arms, self.hidden, rng)

    def main(self, device: torch.device) -> list[Tensor]:
        outcomes = [np.array([True]), np.array([True, False])][: max(len(self.clocks), 1)]
        covariates = [bins.features()[1] for bins in self.covariates]
        return [tensor(flags, device) for flags in covariates + outcomes]

    def observed(self, frame: pl.DataFrame, device: torch.device) -> list[Observed]:
        """Every node's values."""
        ones = np.ones(frame.height)
        nodes = [(bins.encode(frame[bins.column.name]), ones, ones) for bins in self.covariates]
        if self.outcome:
            value, (centre, spread) = self.design.read(frame).value, self.outcome_scale()
            nodes.append((self.outcome.encode(pl.Series(value)), (value - centre) / spread, ones))
        for clock, (readings, own) in zip(self.clocks, self._readings(frame), strict=True):
            codes = readings.astype(np.int64).clip(max=clock.bins - 1)
            nodes.append((codes, readings - codes, own * ones))
        return [Observed(*(tensor(part, device)[None] for part in node)) for node in nodes]
