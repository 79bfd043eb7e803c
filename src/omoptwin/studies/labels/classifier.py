"""The discriminator: class logits, of which the fake class's is zero, and a Wasserstein head."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.nn.stack import Linear
from omoptwin.nn.training import normal, uniform


class NormalisedLinear(Linear):
    """Weight normalisation (Salimans and Kingma 2016): a direction and a length for each unit."""

    def __init__(self, models: int, inputs: int, outputs: int, rng: torch.Generator) -> None:
        super().__init__(models, inputs, outputs, rng)
        self.length = nn.Parameter(torch.ones_like(self.bias))

    def forward(self, x: Tensor) -> Tensor:
        scale = self.length * self.weight.square().sum(1, keepdim=True).rsqrt()
        return torch.addcmul(self.bias, x @ self.weight, scale)


class Classifier(nn.Module):
    def __init__(
        self,
        models: int,
        sizes: Sequence[int],
        classes: int,
        rng: torch.Generator,
        *,
        extended: bool,
    ) -> None:
        """`extended` is ours: plain layers, whose weights can be penalised, and a direct path."""
        super().__init__()
        layer = Linear if extended else NormalisedLinear
        self.layers = nn.ModuleList(layer(models, *pair, rng) for pair in pairwise(sizes))
        self.logits, self.critic = (layer(models, sizes[-1], size, rng) for size in (classes, 1))
        self.direct = Linear(models, sizes[0], classes, rng) if extended else None
        if self.direct:
            self.direct.weight.data.zero_()

    def hidden(self, x: Tensor, noise: float = 0.0, rng: torch.Generator | None = None) -> Tensor:
        """The last layer's activations. In training, noise follows each layer before it."""
        for depth, layer in enumerate(self.layers):
            if depth and rng and noise:
                x = x + noise * normal(rng, *x.shape)
            x = functional.elu(layer(x))
        return x

    def head(self, x: Tensor, hidden: Tensor) -> Tensor:
        logits: Tensor = self.logits(hidden)
        return logits + self.direct(x) if self.direct else logits

    def forward(self, x: Tensor) -> Tensor:
        return self.head(x, self.hidden(x))

    def gradient_penalty(self, real: Tensor, fake: Tensor, rng: torch.Generator) -> Tensor:
        between = fake.lerp(real, uniform(rng, *real.shape[:2], 1)).requires_grad_()
        scores = self.critic(self.hidden(between))
        (slope,) = torch.autograd.grad(scores.sum(), between, create_graph=True)
        return ((slope.square().sum(2) + 1e-12).sqrt() - 1).square().mean(1)

    def penalty(self, features: int, labels: Tensor) -> Tensor:
        """A prior on the weights. Those of each feature form a group, so that idle features drop
        out, as do those of the whole embedding unless it predicts more than chance would."""
        first = tuple(cast(Linear, layer).weight for layer in (self.layers[0], self.direct))
        own, graph = torch.cat(first, 2).square().sum(2).tensor_split([features], 1)
        later = cast(list[Linear], [*self.layers[1:], self.logits])
        rest = [layer.weight.square().sum((1, 2)) for layer in later]
        groups = (own + 1e-6).sqrt().sum(1) + 1.5 * (labels * graph.sum(1) + 1e-6).sqrt()
        return groups + 20 * own.sum(1) + 2 * sum(rest)


def entropy(logits: Tensor) -> Tensor:
    return -(logits.softmax(2) * logits.log_softmax(2)).sum(2).mean(1)


def pull_away(hidden: Tensor) -> Tensor:
    """The mean squared cosine between different rows."""
    rows, unit = hidden.shape[1], functional.normalize(hidden, dim=2)
    gram = unit.mT @ unit if unit.shape[2] < rows else unit @ unit.mT
    return (gram.square().sum((1, 2)) - rows) / (rows * (rows - 1))


def unsupervised(real: Tensor, fake: Tensor) -> Tensor:
    """The cross-entropy of telling real rows from generated ones, given their logits."""
    softplus = functional.softplus
    return softplus(-real.logsumexp(2)).mean(1) + softplus(fake.logsumexp(2)).mean(1)


def feature_matching(real: Tensor, fake: Tensor) -> Tensor:
    return (real.mean(1) - fake.mean(1)).abs().mean(1)
