"""The generator G([z, c]) of lab series, for stacked models.

In the paper z is white noise. In the default model z is a draft of the series, drawn value by
value from a prior that is fitted by likelihood, and G adds a correction to it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from omoptwin.nn.stack import MLP
from omoptwin.nn.training import normal, uniform

COMPONENTS = 3
PATTERNS = 16


@dataclass(frozen=True)
class Architecture:
    width: int
    noise: int | None
    """The size of z, where it is white noise and not a draft."""
    norm: bool
    """Whether the critic has layer normalisation."""


class Past:
    """What the prior knows when it draws a value. Features are rows, so updates vectorise."""

    SIZE = 10

    def __init__(self, conditions: Tensor, length: int) -> None:
        blank = conditions.new_zeros(len(conditions), self.SIZE, conditions.shape[1])
        self.features = torch.cat([blank, conditions.mT], 1)
        self.squares = torch.zeros_like(blank[:, 0])
        self.length, self.count = length, 0
        self._mark_time()

    def push(self, value: Tensor) -> None:
        last, second, third, mean, sd, step = self.features[:, :6].unbind(1)
        self.count += 1
        if self.count > 1:
            step.lerp_((value - last).abs_(), 1 / (self.count - 1))
        third.copy_(second)
        second.copy_(last)
        last.copy_(value)
        mean.lerp_(value, 1 / self.count)
        self.squares.lerp_(value * value, 1 / self.count)
        sd.copy_(self.squares.addcmul(mean, mean, value=-1).clamp_(min=0).sqrt_())
        self._mark_time()

    def _mark_time(self) -> None:
        marks = (self.count / self.length, 1 / (self.count + 1), self.count == 0, self.count == 1)
        for row, mark in enumerate(marks, 6):
            self.features[:, row] = mark


class Prior(MLP):
    """Each value is a mixture of normals, given the earlier values and the conditions."""

    def __init__(self, models: int, conditions: int, width: int, rng: torch.Generator) -> None:
        super().__init__(models, [Past.SIZE + conditions, width, width // 2, 3 * COMPONENTS], rng)

    @staticmethod
    def pasts(series: Tensor) -> Tensor:
        """(series, length) to the (series, length, Past.SIZE) known before each value."""
        past, steps = Past(series[None, :, :0], series.shape[1]), []
        for value in series.T:
            steps.append(past.features[0].T.clone())
            past.push(value[None])
        return torch.stack(steps, 1)

    def _mixture(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        for depth, layer in enumerate(self.linears):
            features = layer.by_rows(features.relu_() if depth else features)
        logits, means, log_sds = features.chunk(3, 1)
        # A floor on the SD keeps repeated values from making the likelihood infinite.
        return logits, means, log_sds.clamp(-4, 2)

    def loss(self, series: Tensor, pasts: Tensor, conditions: Tensor) -> Tensor:
        """The negative log-likelihood per value, up to a constant, as (models, series)."""
        given = conditions[:, :, None].expand(-1, -1, series.shape[2], -1)
        logits, means, log_sds = self._mixture(torch.cat([pasts, given], 3).flatten(1, 2).mT)
        errors = (series.flatten(1)[:, None] - means) * (-log_sds).exp()
        joint = logits - log_sds - 0.5 * errors.square()
        return (logits.logsumexp(1) - joint.logsumexp(1)).view_as(series).mean(2)

    @torch.no_grad()
    def draw(self, conditions: Tensor, length: int, rng: torch.Generator) -> Tensor:
        models, rows, _ = conditions.shape
        past = Past(conditions, length)
        values, picks = normal(rng, length, models, rows), uniform(rng, length, models, 1, rows)
        for value, pick in zip(values, picks, strict=True):
            logits, means, log_sds = self._mixture(past.features)
            odds = logits.clamp_(-30, 30).exp_()
            pick, below = pick[:, 0] * odds.sum(1), 0.0 * pick[:, 0]
            mean, log_sd = means[:, 0], log_sds[:, 0]
            for k in range(1, COMPONENTS):
                # Sums and blends, as gather and where are several times slower on a CPU.
                beyond = (pick - below.add_(odds[:, k - 1])).sign_().clamp_(min=0)
                mean, log_sd = mean.lerp(means[:, k], beyond), log_sd.lerp(log_sds[:, k], beyond)
            past.push(value.mul_(log_sd.exp_()).add_(mean).clamp_(-6, 6))
        return values.permute(1, 2, 0)


class Output(nn.Module):
    """The last, linear map: the conditions' additive part, and the calibration."""

    colour: Tensor
    level: Tensor
    slopes: Tensor
    patterns: Tensor
    """The most frequent combinations of conditions: 1 for on, -1 for off, 0 for either."""

    def __init__(self, models: int, length: int, conditions: int, device: torch.device) -> None:
        super().__init__()
        self.register_buffer("colour", torch.eye(length, device=device).repeat(models, 1, 1))
        self.register_buffer("level", self.colour.new_zeros(models, 1, length))
        self.register_buffer("slopes", self.colour.new_zeros(models, conditions + PATTERNS, 1))
        self.register_buffer("patterns", self.colour.new_zeros(models, PATTERNS, conditions))

    def design(self, conditions: Tensor) -> Tensor:
        """The conditions, then for each pattern 1 where they match it."""
        agreement = (2 * conditions - 1) @ self.patterns.mT
        matches = (agreement + 1 - self.patterns.abs().sum(2)[:, None]).relu_()
        return torch.cat([conditions, matches], 2)

    def forward(self, residuals: Tensor, conditions: Tensor) -> Tensor:
        return (self.design(conditions) @ self.slopes + self.level).baddbmm_(residuals, self.colour)


class Generator(nn.Module):
    def __init__(
        self, models: int, length: int, conditions: int, shape: Architecture, rng: torch.Generator
    ) -> None:
        super().__init__()
        self.length, self.shape = length, shape
        self.prior = None if shape.noise else Prior(models, conditions, shape.width, rng)
        sizes = [(shape.noise or length) + conditions, *[shape.width] * 3, length]
        self.network = MLP(models, sizes, rng)
        if self.prior:
            for parameter in self.network.layers[-1].parameters():
                nn.init.zeros_(parameter)
        self.output = Output(models, length, conditions, rng.device)

    def latent(self, conditions: Tensor, rng: torch.Generator) -> Tensor:
        if self.prior:
            return self.prior.draw(conditions, self.length, rng)
        return normal(rng, *conditions.shape[:2], self.shape.noise or 0)

    def forward(self, z: Tensor, conditions: Tensor) -> Tensor:
        output: Tensor = self.network(torch.cat([z, conditions], 2))
        return output + z if self.prior else output

    @torch.no_grad()
    def residuals(self, conditions: Tensor, rng: torch.Generator) -> Tensor:
        """Series before the last map."""
        return torch.cat([self(self.latent(c, rng), c) for c in _blocks(conditions)], 1)

    def draw(self, conditions: Tensor, rng: torch.Generator) -> Tensor:
        """(models, series, conditions) to (models, series, length), on the model's own scale."""
        return torch.cat([self.output(self.residuals(c, rng), c) for c in _blocks(conditions)], 1)


def _blocks(conditions: Tensor) -> tuple[Tensor, ...]:
    """On a CPU, few enough series at a time to stay in its cache."""
    size = 2**20 if conditions.is_cuda else max(8192 // len(conditions), 512)
    return torch.split(conditions, size, 1)
