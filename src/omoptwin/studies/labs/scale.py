"""Lab values to the scale on which a network works, and back."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

LEVELS = 4096


@dataclass(frozen=True)
class Standardised:
    """The paper's: one mean and one SD. Nothing keeps a generated value possible."""

    table: NDArray[np.float64]

    @classmethod
    def fit(cls, values: NDArray[Any]) -> Self:
        return cls(np.array([values.mean(), values.std()]))

    def encode(self, values: NDArray[Any], rng: np.random.Generator) -> Tensor:
        return torch.from_numpy((values - self.table[0]) / self.table[1]).float()

    def decode(self, scores: Tensor) -> NDArray[np.float64]:
        return np.asarray(scores.double().cpu().numpy() * self.table[1] + self.table[0])


@dataclass(frozen=True)
class NormalScores:
    """Through the step quantile function of all training values together.

    So generated values stay in range and have the analyser's resolution, and the halves that a
    daily mean gives are as frequent as in real series.
    """

    table: NDArray[np.float64]

    @classmethod
    def fit(cls, values: NDArray[Any]) -> Self:
        ordered = np.sort(values, axis=None)
        return cls(ordered[((np.arange(LEVELS) + 0.5) / LEVELS * len(ordered)).astype(int)])

    def encode(self, values: NDArray[Any], rng: np.random.Generator) -> Tensor:
        """Equal values spread over their share of the normal distribution."""
        low, high = (np.searchsorted(self.table, values, side) for side in ("left", "right"))
        place = (low + (high - low) * rng.random(values.shape)).clip(0.25, LEVELS - 0.25)
        return (torch.from_numpy(2 * place / LEVELS - 1).erfinv() * 2**0.5).float()

    def decode(self, scores: Tensor) -> NDArray[np.float64]:
        place = (scores * 0.5**0.5).erf_().add_(1).mul_(LEVELS / 2).clamp_(max=LEVELS - 1)
        return np.asarray(self.table.take(place.long().cpu().numpy()))


Scale = Standardised | NormalScores
