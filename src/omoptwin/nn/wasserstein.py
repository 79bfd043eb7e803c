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
