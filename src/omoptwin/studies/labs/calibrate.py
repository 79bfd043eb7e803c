"""Sets a generator's last map by the method of moments.

Neither loss aims at means and covariances in the lab's own unit, which users compare first.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from operator import itemgetter

import numpy as np
import torch
from torch import Tensor

from omoptwin.arrays import Array, in_turn
from omoptwin.metrics.fidelity import bures, matrix_power
from omoptwin.studies.labs.fitting import Cohort, padded
from omoptwin.studies.labs.network import PATTERNS, Generator, Output
from omoptwin.studies.labs.scale import Scale

ROUNDS = 6
NUDGE = 0.1
SERIES_PER_VALUE = 10
"""With fewer series than this many times their length, a sample covariance is mostly noise."""
FREQUENT = 100
"""A combination of conditions with this many series gets a level of its own."""
SHRINKAGE = 20
"""A condition's slope is corrected as if this many further series showed no need for it."""


def _transport(source: Array, target: Array) -> Array:
    """The linear map that turns one covariance into another and moves points least."""
    root, inverse = matrix_power(source, 0.5), matrix_power(source, -0.5)
    return np.asarray(inverse @ matrix_power(root @ target @ root, 0.5) @ inverse)


def _within(design: Array) -> Callable[[Array], Array]:
    """Gives the covariance that is left of some values after regressing on a centred design."""
    inverse = np.linalg.pinv(design.T @ design, rtol=1e-9, hermitian=True)
    freedom = len(design) - 1 - np.linalg.matrix_rank(inverse)

    def covariance(values: Array) -> Array:
        centred = values - values.mean(0)
        moments = design.T @ centred
        return np.asarray((centred.T @ centred - moments.T @ inverse @ moments) / freedom)

    return covariance


def _frequent(conditions: Array) -> Tensor:
    signs = (2 * conditions - 1) * np.isin(conditions, (0, 1)).all(0)
    patterns, counts = np.unique(signs, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:PATTERNS]
    return torch.tensor(patterns[order[counts[order] >= FREQUENT]])


class _Calibration:
    """Of one model. `real` are the conditions of `values`, and `given` those of `residuals`.

    Steps are sized by finite differences: on a skewed lab, the mean and SD respond to the scores
    far more strongly than the ratio of the two scales suggests.
    """

    def __init__(
        self,
        output: Output,
        values: Array,
        real: Tensor,
        given: Tensor,
        residuals: Tensor,
        scale: Scale,
    ) -> None:
        self.output, self.given, self.residuals, self.scale = output, given, residuals, scale
        patterns = _frequent(real[0].numpy())
        output.patterns[0, : len(patterns)] = patterns
        own, drawn = (output.design(c)[0].double().numpy() for c in (real, given))
        self.centre = own.mean(0)
        own, self.drawn = own - self.centre, drawn - drawn.mean(0)
        self.penalty = np.diag([SHRINKAGE] * real.shape[2] + [1e-3] * PATTERNS) / len(own)
        self.inverse = np.linalg.inv(own.T @ own / len(own) + self.penalty)
        self.means, self.by_condition = values.mean(0), own.T @ values.mean(1) / len(own)
        self.corrected = np.zeros(len(self.centre))
        enough = len(values) >= SERIES_PER_VALUE * values.shape[1] + len(self.centre)
        self.covariance = _within(own)(values) if enough else None
        self.within = _within(self.drawn)

    def _simulate(self) -> tuple[Tensor, Array]:
        scores = self.output(self.residuals, self.given)[0]
        return scores, self.scale.decode(scores)

    def _gap(self, fake: Array) -> Array:
        simulated = self.drawn.T @ fake.mean(1) / len(fake)
        return np.asarray(self.by_condition - simulated - self.penalty @ self.corrected)

    def _error(self, fake: Array) -> float:
        gap = self._gap(fake)
        error = ((self.means - fake.mean(0)) ** 2).sum() + len(
            self.means
        ) * gap @ self.inverse @ gap
        if self.covariance is not None:
            error += bures(self.covariance, self.within(fake))
        return float(error)

    def _recolour(self, power: float, fake: Array) -> None:
        if self.covariance is not None:
            step = matrix_power(_transport(self.within(fake), self.covariance), power)
            change = self.output.colour[0] @ torch.tensor(step).float() - self.output.colour[0]
            self.output.level[0] -= self.residuals[0].mean(0) @ change
            self.output.colour[0] += change

    def _shift(self) -> None:
        scores, fake = self._simulate()
        response = (self.scale.decode(scores + NUDGE) - fake).mean(1) / NUDGE
        if not (gain := response.mean()):
            return
        # Series that are high respond more, so each condition's step is sized by its own series.
        curvature = (self.drawn.T * response) @ self.drawn / len(fake) + gain * self.penalty
        change = np.linalg.solve(curvature, self._gap(fake))
        self.corrected += gain * change
        moved = (response * (self.drawn @ change)).mean()
        level = (self.means - fake.mean(0) - moved) / gain - self.centre @ change
        self.output.slopes[0, :, 0] += torch.tensor(change)
        self.output.level[0, 0] += torch.tensor(level)

    def best(self) -> dict[str, Tensor]:
        """The state of the round whose moments came closest, which may be the one before any."""
        scores, fake = self._simulate()
        elasticity = np.log(self.scale.decode(scores * (1 + NUDGE)).std() / fake.std()) / NUDGE
        rounds = [(self._error(fake), deepcopy(self.output.state_dict()))]
        for _ in range(ROUNDS):
            self._recolour(1 / max(elasticity, 1), fake)
            self._shift()
            _, fake = self._simulate()
            rounds.append((self._error(fake), deepcopy(self.output.state_dict())))
        return min(rounds, key=itemgetter(0))[1]


def calibrate(
    generator: Generator, cohorts: Sequence[Cohort], scale: Scale, draws: int, rng: torch.Generator
) -> None:
    """Matches each value's mean, the covariances, and the mean by condition and combination."""
    stack = generator.output
    real = [padded(cohort.conditions, stack.patterns.shape[2]) for cohort in cohorts]
    given = torch.stack([own[in_turn(len(own), draws, rng.initial_seed())] for own in real])
    residuals = generator.residuals(given.to(rng.device), rng).cpu()
    for member, cohort in enumerate(cohorts):
        one = slice(member, member + 1)
        output = Output(1, generator.length, given.shape[2], torch.device("cpu"))
        output.load_state_dict({name: value[one] for name, value in stack.state_dict().items()})
        own = real[member][None], given[one], residuals[one]
        for name, value in _Calibration(output, cohort.values, *own, scale).best().items():
            stack.get_buffer(name)[one] = value
