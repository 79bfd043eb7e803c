"""The method as published: ciDATGAN's outputs, critic and purely adversarial training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.nn.optim import Adam, RMSProp
from omoptwin.nn.stack import Batches, Linear
from omoptwin.nn.training import progress, require_finite, uniform
from omoptwin.studies.trials.network import Generator, Node, Sizes

CLIP = 0.01


@dataclass(frozen=True)
class PaperRecipe:
    epochs: int = 1000
    most_steps: int = 10**9
    batch: int = 500
    sizes: Sizes = Sizes(hidden=100, noise=200, output=50)  # noqa: RUF009
    mixture_rows: int = 2000
    """How many values each column's Gaussian mixture is fitted to."""
    pace: float = 1.0
    """Multiplies the published learning rates."""


class Layout(NamedTuple):
    """A column's encoding: chances of its categories or modes, then an offset for each mode."""

    chances: int
    offsets: int
    parents: tuple[int, ...]
    given: bool


def generator_of(layouts: Sequence[Layout], sizes: Sizes, rng: torch.Generator) -> Generator:
    nodes = [
        Node((), width, None) if layout.given else Node(layout.parents, width, width)
        for layout in layouts
        for width in [layout.chances + layout.offsets]
    ]
    return Generator(1, nodes, sizes, rng)


def generate(
    generator: Generator,
    layouts: Sequence[Layout],
    given: dict[int, Tensor],
    rows: int,
    rng: torch.Generator,
) -> list[Tensor]:
    values = []

    def emit(node: int, output: Tensor) -> Tensor:
        if node in given:
            values.append(given[node])
        else:
            chances, offsets = output.split(list(layouts[node][:2]), 2)
            values.append(torch.cat([chances.softmax(2), offsets.tanh()], 2))
        return values[-1]

    generator(rows, emit, rng)
    return values


class DiverseCritic(nn.Module):
    """One hidden layer, with minibatch discrimination (Salimans et al. 2016)."""

    def __init__(self, inputs: int, rng: torch.Generator, *, penalised: bool) -> None:
        super().__init__()
        self.first, self.kernels = Linear(1, inputs, 100, rng), Linear(1, 100, 15, rng)
        self.last = Linear(1, 105, 1, rng)
        self.rng, self.penalised = rng, penalised

    def forward(self, x: Tensor, *, separate: bool = False) -> Tensor:
        """With `separate`, no gradient passes between rows, as a penalty per row needs."""
        hidden = self.first(x)[0]
        points = self.kernels(hidden[None]).reshape(-1, 5, 3).transpose(0, 1)
        points = points.detach() if separate else points
        diversity = (-torch.cdist(points, points, p=1)).exp().sum(2).T
        hidden = torch.cat([hidden, diversity], 1)
        if self.penalised:
            hidden = functional.layer_norm(hidden, hidden.shape[1:])
        else:
            hidden = functional.batch_norm(hidden, None, None, training=True)
        hidden = hidden * 2 * (uniform(self.rng, *hidden.shape) < 0.5)
        return self.last.forward(functional.leaky_relu(hidden, 0.2)[None])


def train_adversarially(
    layouts: Sequence[Layout], columns: Sequence[Tensor], recipe: PaperRecipe, rng: torch.Generator
) -> Generator:
    """`columns` holds each node's encoded values, as (rows, width)."""
    generator, n = generator_of(layouts, recipe.sizes, rng), len(columns[0])
    penalised = 2 * sum(layout.offsets > 0 for layout in layouts) >= len(layouts)
    critic = DiverseCritic(sum(column.shape[1] for column in columns), rng, penalised=penalised)
    optimiser, critic_optimiser = (
        Adam(net.parameters(), 1e-4 * recipe.pace, (0.0, 0.9))
        if penalised
        else RMSProp(net.parameters(), 2e-4 * recipe.pace)
        for net in (generator, critic)
    )
    size, batches = min(recipe.batch, n), Batches([torch.arange(n, device=rng.device)], rng)

    def smoothed(values: list[Tensor]) -> Tensor:
        parts = []
        for layout, value in zip(layouts, values, strict=True):
            noisy = value + uniform(rng, *value.shape) * 0.5 / layout.chances
            parts.append(value if layout.offsets else noisy / noisy.sum(2, keepdim=True))
        return torch.cat(parts, 2)

    task = "Training the published generator"
    steps = min(recipe.epochs * (n // size), recipe.most_steps)
    for step in progress(task, steps, rng, optimiser, critic_optimiser):
        rows, learns = batches.draw(size), step % (5 if penalised else 2) == 0
        real = [column[rows] for column in columns]
        given = {node: real[node] for node, layout in enumerate(layouts) if layout.given}
        with torch.set_grad_enabled(learns):
            fake = generate(generator, layouts, given, size, rng)
        shown, made = smoothed(real), smoothed(fake)
        loss = critic(made.detach()).mean() - critic(shown).mean()
        if penalised:
            between = made.detach().lerp(shown, uniform(rng, 1, size, 1)).requires_grad_()
            scores = critic(between, separate=True).sum()
            (slope,) = torch.autograd.grad(scores, between, create_graph=True)
            loss = loss + 10 * (slope.norm(dim=2) - 1).square().mean()
        critic_optimiser.step(loss)
        if not penalised:
            critic_optimiser.flat.clamp_(-CLIP, CLIP)
        if learns:
            loss = -critic(made).mean()
            for layout, own, true in zip(layouts, fake, real, strict=True):
                p, q = (value[..., : layout.chances].mean(1) + 1e-6 for value in (own, true))
                loss = loss + (p * (p / q).log()).sum()
            optimiser.step(loss)
    require_finite(optimiser.flat, task)
    return generator
