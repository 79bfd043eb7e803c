"""The Wasserstein critic with a gradient penalty, for stacked models.

GP (Gulrajani et al. 2017) penalises (g - 1)^2 and LP (Petzka et al. 2018) max(0, g - 1)^2, where
g is the norm of the critic's slope in x at a random point between a real and a generated row.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.nn.stack import MLP
from omoptwin.nn.training import uniform


class Critic(MLP):
    """f([x, c]): ReLU layers, with layer normalisation if asked. Rows never interact."""

    def __init__(
        self, models: int, inputs: int, hidden: Sequence[int], rng: torch.Generator, *, norm: bool
    ) -> None:
        def normalised(h: Tensor) -> Tensor:
            return functional.layer_norm(h, h.shape[-1:]).relu()

        super().__init__(models, [inputs, *hidden, 1], rng, normalised if norm else torch.relu_)
        self.norm = norm

    def score(self, x: Tensor, conditions: Tensor) -> Tensor:
        """Each model's mean score. A generator descends its negative."""
        return self.forward(torch.cat([x, conditions], 2)).mean((1, 2))

    def loss(
        self,
        real: Tensor,
        fake: Tensor,
        conditions: Tensor,
        rng: torch.Generator,
        *,
        weight: Tensor,
        one_sided: Tensor,
    ) -> Tensor:
        """Each model's loss. `weight` and `one_sided` (LP) are columns with an entry per model."""
        between = fake.lerp(real, uniform(rng, *real.shape[:2], 1)).requires_grad_()
        scores = self.forward(torch.cat([between, conditions], 2))
        (slope,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
        excess = slope.norm(dim=2) - 1
        excess = torch.where(one_sided, excess.relu(), excess)
        penalty = (weight * excess.square()).mean(1)
        return self.score(fake, conditions) - self.score(real, conditions) + penalty

    def gradients(
        self,
        real: Tensor,
        fake: Tensor,
        conditions: Tensor,
        rng: torch.Generator,
        *,
        weight: Tensor,
        one_sided: Tensor,
    ) -> Sequence[Tensor]:
        """The gradients of `loss`, for an optimiser's `descend`."""
        if self.norm:
            losses = self.loss(real, fake, conditions, rng, weight=weight, one_sided=one_sided)
            return torch.autograd.grad(losses.sum(), list(self.parameters()))
        with torch.no_grad():
            between = fake.lerp(real, uniform(rng, *real.shape[:2], 1))
            x = torch.cat([torch.cat([real, fake, between], 1), conditions.repeat(1, 3, 1)], 2)
            return self._written_out(x, real.shape[2], weight, one_sided)

    def _written_out(self, x: Tensor, size: int, weight: Tensor, one_sided: Tensor) -> list[Tensor]:
        """Twice as fast as autograd's double backward.

        Around a point, a ReLU network is linear. So the penalty's gradient in the weights is that
        of the score, with the penalty's gradient in the slope sent through in the input's place.
        """
        layers, n = self.linears, x.shape[1] // 3
        inputs = [x]
        for layer in layers[:-1]:
            inputs.append(layer(inputs[-1]).relu_())
        signs = x.new_tensor([-1 / n, 1 / n, 1]).repeat_interleave(n)
        deltas = [signs.expand(len(x), -1)[..., None]]
        for layer, active in zip(layers[:0:-1], inputs[:0:-1], strict=True):
            back = (
                deltas[0] * layer.weight.mT if layer is layers[-1] else deltas[0] @ layer.weight.mT
            )
            deltas.insert(0, _gated(back, active))

        slope = deltas[0][:, 2 * n :] @ layers[0].weight[:, :size].mT
        steepness = slope.norm(dim=2).clamp_(min=1e-12)
        excess = torch.where(one_sided, (steepness - 1).relu(), steepness - 1)
        x[:, 2 * n :, size:] = 0
        x[:, 2 * n :, :size] = slope * (2 / n * weight * excess / steepness)[..., None]
        for layer, given, active in zip(layers, inputs, inputs[1:], strict=False):
            active[:, 2 * n :] = _gated(given[:, 2 * n :] @ layer.weight, active[:, 2 * n :])
        return [
            gradient
            for given, delta in zip(inputs, deltas, strict=True)
            for gradient in (given.mT @ delta, delta[:, : 2 * n].sum(1))
        ]


def _gated(values: Tensor, activations: Tensor) -> Tensor:
    """`values` where the ReLU was active and 0 elsewhere, in one pass."""
    gated: Tensor = torch.ops.aten.threshold_backward(values, activations, 0)
    return gated
