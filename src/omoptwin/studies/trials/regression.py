"""Penalised maximum likelihood for many sets of weights at once: folds and bootstrap refits."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from omoptwin.studies.trials.families import Family, Normal, Observed

TAIL = 2.0
"""The penalty is TAIL * log(1 + (coefficient / scale)^2): it removes noise and spares signal."""
SHAPE_SPREAD = 0.3
"""The prior standard deviation of an arm's own trend and bend in the baseline."""
TOLERANCE = 0.01
"""Stop when no model's log likelihood would gain more than this."""


def minimise(
    objective: Callable[[Tensor], Tensor], start: Tensor, iterations: int, tolerance: float
) -> Tensor:
    """L-BFGS for each row of `start`. torch's own would give all models one step length."""

    def evaluate(point: Tensor) -> tuple[Tensor, Tensor]:
        point = point.detach().requires_grad_()
        losses = objective(point)
        return losses.detach()[:, None], torch.autograd.grad(losses.sum(), point)[0]

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(1, keepdim=True)

    point, (loss, slope) = start, evaluate(start)
    memory: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=8)
    length = scale = torch.ones_like(start[:, :1])
    for _ in range(iterations):
        direction, amounts = slope, []
        for step, change, weight in reversed(memory):
            amounts.append(weight * dot(step, direction))
            direction = direction - amounts[-1] * change
        direction = direction * scale
        for step, change, weight in memory:
            direction = direction + step * (amounts.pop() - weight * dot(change, direction))
        if (length * dot(direction, slope)).max() < tolerance:
            break
        step = -length * direction
        new_loss, new_slope = evaluate(point + step)
        better = (new_loss <= loss) & new_slope.isfinite().all(1, keepdim=True)
        change = torch.where(better, new_slope - slope, 0)
        curved = dot(step, change) > 1e-14
        memory.append((step, change, torch.where(curved, 1 / dot(step, change), 0)))
        scale = torch.where(curved, dot(step, change) / dot(change, change), scale)
        point, slope = torch.where(better, point + step, point), slope + change
        loss, length = torch.where(better, new_loss, loss), torch.where(better, 1, length / 4)
    return point


class Regression:
    """One node on the columns of `x`. Its parameters are one flat row per model."""

    def __init__(
        self,
        family: Family | Normal,
        x: Tensor,
        y: Observed,
        scales: Tensor,
        arm: Tensor,
        arms: int = 1,
    ) -> None:
        """`scales` (columns, rank) are the penalty's. With `arms`, each has its own baseline."""
        self.family, self.x, self.y, self.scales, self.arm = family, x, y, scales, arm
        bins = len(family.start)
        along = torch.linspace(-1, 1, bins, device=x.device) * 3**0.5
        shapes = torch.stack([along, (along**2 - (along**2).mean()) * 1.1])
        self.shapes = shapes[: 2 * (arms > 1 and bins > 2)]
        self.sizes = [scales.numel(), bins, arms * len(self.shapes)]
        self.arms = arms
        # Parameters are measured in units that give the loss about the same curvature in each.
        data = family.information * x.square().mean(0)[:, None]
        curvature = (data + 2 * TAIL / len(x) / scales**2).flatten()
        of_shapes = x.new_full((self.sizes[2],), family.information / arms)
        of_bins = family.shares + (1 + family.stiffness) / len(x)
        self.units = torch.cat([curvature, of_bins, of_shapes]).rsqrt()

    def _parts(self, parameters: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        coefficients, shared, own = (parameters * self.units).split(self.sizes, 1)
        own = own.reshape(len(own), self.arms, len(self.shapes))
        return coefficients.reshape(len(own), *self.scales.shape), shared[:, None], own

    def unpack(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """The coefficients (models, columns, rank) and the baseline (models, arms, bins)."""
        coefficients, shared, own = self._parts(parameters)
        return coefficients, self.family.start + shared + own @ self.shapes

    def index(self, coefficients: Tensor) -> Tensor:
        models, columns, rank = coefficients.shape
        flat = coefficients.transpose(1, 2).reshape(models * rank, columns) @ self.x.T
        return flat.reshape(models, rank, len(self.x)).transpose(1, 2)

    def log_likelihood(self, parameters: Tensor, offset: Tensor | float) -> Tensor:
        coefficients, baseline = self.unpack(parameters)
        index = self.index(coefficients) + offset
        return self.family.log_likelihood(index, baseline, self.arm, self.y)

    def fit(
        self,
        weights: Tensor,
        offset: Tensor | float = 0.0,
        start: Tensor | None = None,
        iterations: int = 60,
    ) -> Tensor:
        def objective(parameters: Tensor) -> Tensor:
            coefficients, shared, own = self._parts(parameters)
            penalty = TAIL * (coefficients / self.scales).square().log1p().sum((1, 2))
            penalty = penalty + own.square().sum((1, 2)) / (2 * SHAPE_SPREAD**2)
            penalty = penalty + self.family.stiffness * shared.square().sum((1, 2)) / 2
            fit = (weights * self.log_likelihood(parameters, offset)).sum(1, dtype=torch.float64)
            return (penalty - fit) / len(self.x)

        start = torch.zeros_like(self.units) if start is None else start
        start = start.expand(len(weights), -1)
        return minimise(objective, start, iterations, TOLERANCE / len(self.x))
