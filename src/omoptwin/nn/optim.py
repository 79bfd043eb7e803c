"""Adam and RMSProp for stacked models.

torch's optimisers take one learning rate per tensor, while a stack needs one per model. Here the
parameters become views of one (models, size) tensor, so a step is a handful of operations.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

PerModel = float | Sequence[float] | Tensor


def per_model(value: PerModel, device: torch.device) -> Tensor:
    """A column with one entry per model, or one for all."""
    return torch.as_tensor(value, dtype=torch.float32, device=device).reshape(-1, 1)


class Adam:
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        rate: PerModel,
        betas: tuple[float, float] = (0.9, 0.999),
        *,
        decay: PerModel = 0.0,
        clip: float | None = None,
        average: float | None = None,
    ) -> None:
        """
        Args:
            decay: Decoupled weight decay, as in AdamW.
            clip: The largest norm of one model's gradient.
            average: The memory of an exponential moving average of the weights; see `averaged`.
        """
        self.parameters = list(parameters)
        self.flat = torch.cat([p.detach().flatten(1) for p in self.parameters], 1)
        parts = self.flat.split([p[0].numel() for p in self.parameters], 1)
        for parameter, part in zip(self.parameters, parts, strict=True):
            parameter.data = part.view_as(parameter)
        self.rate = per_model(rate, self.flat.device)
        decays = per_model(decay, self.flat.device)
        self.decay = decays if decays.any() else None
        self.betas, self.clip, self.average = betas, clip, average
        self.first, self.second = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.mean = self.flat.clone()
        self.steps = 0

    def step(self, losses: Tensor, pace: float = 1.0) -> None:
        """Descends each model's loss. `pace` scales the learning rate, for a schedule."""
        gradients = torch.autograd.grad(losses.sum(), self.parameters, materialize_grads=True)
        self.descend(gradients, pace)

    def descend(self, gradients: Iterable[Tensor], pace: float = 1.0) -> None:
        gradient = torch.cat([part.flatten(1) for part in gradients], 1)
        if self.clip:
            gradient *= (self.clip / gradient.norm(dim=1, keepdim=True)).clamp_(max=1)
        self.steps += 1
        self.first.lerp_(gradient, 1 - self.betas[0])
        self.second.lerp_(gradient.square_(), 1 - self.betas[1])
        first_bias, second_bias = self._biases()
        if self.decay is not None:
            self.flat *= 1 - pace * self.rate * self.decay
        spread = self.second.sqrt().add_(1e-8 * second_bias**0.5)
        size = pace * second_bias**0.5 / first_bias
        self.flat.addcmul_(self.first / spread, self.rate, value=-size)
        if self.average:
            # A plain mean at first, so that the random initial weights are soon forgotten.
            self.mean.lerp_(self.flat, max(1 - self.average, 1 / self.steps))

    def _biases(self) -> tuple[float, float]:
        return 1 - self.betas[0] ** self.steps, 1 - self.betas[1] ** self.steps

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Within the block, the network has its averaged weights, if it keeps any."""
        current = self.flat.clone()
        self.flat.copy_(self.mean if self.average else current)
        try:
            yield
        finally:
            self.flat.copy_(current)


class RMSProp(Adam):
    """Adam without momentum or bias correction."""

    def __init__(
        self, parameters: Iterable[nn.Parameter], rate: PerModel, *, average: float | None = None
    ) -> None:
        super().__init__(parameters, rate, (0.0, 0.99), average=average)

    def _biases(self) -> tuple[float, float]:
        return 1.0, 1.0
