"""Trains a stack of conditional WGANs, each with its own settings and, if need be, its own data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from omoptwin.metrics.fidelity import frechet
from omoptwin.nn.optim import Adam, RMSProp, per_model
from omoptwin.nn.stack import Batches, Best
from omoptwin.nn.training import progress, require_finite
from omoptwin.nn.wasserstein import Critic
from omoptwin.studies.labs.coverage import Coverage, Grid
from omoptwin.studies.labs.network import Architecture, Generator, Prior
from omoptwin.studies.labs.scale import Scale

CRITIC_STEPS = 5
VALUES_PER_LIKELIHOOD_STEP = 640
MOST_VALIDATION = 2000
HISTORY = (
    "member",
    "phase",
    "epoch",
    "likelihood_loss",
    "frechet_mean",
    "frechet_covariance",
    *Coverage._fields,
)
"""The columns of `Trainer.history`, which has a row per model and checkpoint."""


@dataclass(frozen=True, eq=False)
class Cohort:
    """Series in the lab's unit with their conditions. Validation series only choose weights."""

    values: NDArray[np.float64]
    conditions: NDArray[np.float32]
    validation: NDArray[np.bool_]


@dataclass(frozen=True)
class Candidate:
    """The settings that may differ within a stack."""

    rate: float = 6e-3
    decay: float = 0.1
    adversarial_rate: float = 1e-4
    penalty_weight: float = 10.0
    penalty: str = "lp"


@dataclass(frozen=True)
class Schedule:
    likelihood_steps: int
    adversarial_steps: int
    """Of the generator. Each follows `CRITIC_STEPS` of the critic."""
    batch: int
    checkpoints: int
    """In each of the two phases."""


class Trainer:
    """Member i of the stack learns `cohorts[i]` with `candidates[i]`."""

    def __init__(
        self,
        cohorts: Sequence[Cohort],
        candidates: Sequence[Candidate],
        shape: Architecture,
        scale: Scale,
        rng: torch.Generator,
    ) -> None:
        self.cohorts, self.candidates, self.scale, self.rng = cohorts, candidates, scale, rng
        self.length = cohorts[0].values.shape[1]
        width = max(cohort.conditions.shape[1] for cohort in cohorts)
        self.generator = Generator(len(cohorts), self.length, width, shape, rng)
        self.history: list[tuple[Any, ...]] = []
        self.seen = 0
        self._pool(width)

    def _pool(self, width: int) -> None:
        """Puts the distinct cohorts into one tensor, from which each member draws its own rows."""
        jitter = np.random.default_rng(self.rng.initial_seed())
        series, conditions, rows, shifts, start = [], [], {}, {}, 0
        for cohort in dict.fromkeys(self.cohorts):
            scores = self.scale.encode(cohort.values, jitter)
            given = padded(cohort.conditions, width)
            held = torch.from_numpy(cohort.validation)
            # The prior learns what is left beside the conditions' additive part, which carries
            # over to combinations that no training series has.
            linear = _ridge(given[~held], scores[~held].mean(1, keepdim=True))
            shifts[cohort] = linear * bool(self.generator.prior)
            series.append(scores - given @ shifts[cohort])
            conditions.append(given)
            numbers = torch.arange(start, start := start + len(scores), device="cpu")
            spread = held.nonzero()[jitter.permutation(int(held.sum()))[:MOST_VALIDATION], 0]
            rows[cohort] = numbers[~held], numbers[spread]
        device = self.rng.device
        self.series, self.conditions = (
            torch.cat(series).to(device),
            torch.cat(conditions).to(device),
        )
        self.generator.output.slopes[:, :width] = torch.stack([shifts[c] for c in self.cohorts])
        self.training = Batches([rows[cohort][0] for cohort in self.cohorts], self.rng)
        self.validation = Batches([rows[cohort][1] for cohort in self.cohorts], self.rng)
        self.grids = {cohort: Grid.fit(cohort.values[~cohort.validation]) for cohort in rows}

    def _each(self, setting: str) -> list[Any]:
        return [getattr(candidate, setting) for candidate in self.candidates]

    def _score(self, phase: str, seen: int, losses: Tensor | None = None) -> Tensor:
        """Records a checkpoint, and gives each member's Fréchet distance to validation series."""
        conditions = self.conditions[self.validation.draw(MOST_VALIDATION)]
        scores = self.generator.draw(conditions, self.rng)
        require_finite(scores, "Training")
        distances = []
        for member, fake in enumerate(self.scale.decode(scores)):
            cohort = self.cohorts[member]
            real = cohort.values[cohort.validation][:MOST_VALIDATION]
            distance = frechet(real, fake) if len(real) > 1 else frechet(cohort.values, fake)
            epoch = seen / int(self.training.counts[member])
            loss = float("nan") if losses is None else float(losses[member])
            coverage = self.grids[cohort].coverage(real, fake[: len(real)])
            self.history.append((member, phase, epoch, loss, *distance, *coverage))
            distances.append(distance.total)
        return torch.tensor(distances, device=self.rng.device)

    def by_likelihood(self, prior: Prior, schedule: Schedule) -> None:
        optimiser = Adam(
            prior.parameters(), self._each("rate"), decay=self._each("decay"), clip=5, average=0.98
        )
        pasts, best = Prior.pasts(self.series), Best(optimiser.flat)
        batch = max(VALUES_PER_LIKELIHOOD_STEP // self.length, 16)

        def loss(rows: Tensor) -> Tensor:
            return prior.loss(self.series[rows], pasts[rows], self.conditions[rows])

        steps = schedule.likelihood_steps // schedule.checkpoints
        state = self.rng, optimiser, best, self.history
        for index in progress("Likelihood", schedule.checkpoints, *state):
            for _ in range(steps):
                optimiser.step(losses := loss(self.training.draw(batch)).mean(1))
            require_finite(losses, "Training")
            with torch.no_grad(), optimiser.averaged():
                losses = self.validation.mean(loss(self.validation.rows))
                self._score("likelihood", (index + 1) * steps * batch, losses)
                best.offer(losses)
        best.restore()
        self.seen = schedule.checkpoints * steps * batch

    def adversarially(self, schedule: Schedule) -> None:
        generator, rng, shape = self.generator, self.rng, self.generator.shape
        inputs = self.length + self.conditions.shape[1]
        critic = Critic(len(self.cohorts), inputs, [shape.width] * 3, rng, norm=shape.norm)
        rate = per_model(self._each("adversarial_rate"), rng.device)
        # A draft is nearly right already: only a critic that learns much faster can improve it.
        critic_optimiser = RMSProp(critic.parameters(), rate * (10 if generator.prior else 1))
        average = 0.98 if generator.prior else None
        optimiser = RMSProp(generator.network.parameters(), rate, average=average)
        weight = per_model(self._each("penalty_weight"), rng.device)
        one_sided = per_model([kind == "lp" for kind in self._each("penalty")], rng.device) > 0
        best = Best(optimiser.flat)

        steps = schedule.adversarial_steps // schedule.checkpoints
        state = rng, critic_optimiser, optimiser, best, self.history
        for index in progress("Adversarial", schedule.checkpoints, *state):
            for _ in range(steps):
                rows = self.training.draw((CRITIC_STEPS + 1) * schedule.batch)
                real, given = self.series[rows], self.conditions[rows]
                z = generator.latent(given, rng)
                with torch.no_grad():
                    fake = generator(z, given)
                parts = (tensor.split(schedule.batch, 1) for tensor in (real, fake, given))
                *batches, (_, _, given) = zip(*parts, strict=True)
                for x, y, c in batches:
                    gradients = critic.gradients(x, y, c, rng, weight=weight, one_sided=one_sided)
                    critic_optimiser.descend(gradients)
                losses = -critic.score(generator(z[:, -schedule.batch :], given), given)
                optimiser.step(losses)
            require_finite(losses, "Training")
            with optimiser.averaged():
                seen = self.seen + (index + 1) * steps * CRITIC_STEPS * schedule.batch
                best.offer(self._score("adversarial", seen))
        best.restore()

    def fit(self, schedule: Schedule) -> Generator:
        """Each member ends each phase with the weights that did best on its validation series."""
        if self.generator.prior:
            self.by_likelihood(self.generator.prior, schedule)
        if schedule.adversarial_steps:
            self.adversarially(schedule)
        return self.generator


def padded(conditions: NDArray[np.float32], width: int) -> Tensor:
    """Members with fewer conditions than the stack's widest get zeros for the rest."""
    return torch.nn.functional.pad(torch.from_numpy(conditions), (0, width - conditions.shape[1]))


def _ridge(x: Tensor, y: Tensor) -> Tensor:
    x = x - x.mean(0)
    return (x.T @ x + torch.eye(x.shape[1], device=x.device)).inverse() @ x.T @ y
