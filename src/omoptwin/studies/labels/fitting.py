"""Trains the semi-supervised GAN, for every fold in one stack, and scores patients with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.arrays import Array, Tensors
from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import Batches, Best, restore, weights
from omoptwin.nn.training import generator, normal, progress, require_finite
from omoptwin.studies.labels import classifier as terms
from omoptwin.studies.labels.classifier import Classifier
from omoptwin.studies.labels.generator import Generator, Layout, PaperGenerator

GLIMPSED = 150
"""Rows of each class, and generated rows, whose hidden layer is kept for the report."""


@dataclass(frozen=True)
class Recipe:
    extended: bool
    hidden: Sequence[int]
    steps: int
    batch: int
    unlabelled_batch: int
    critic_steps: int
    """Steps of the classifier for each of the generator."""
    rate: float
    input_noise: float
    hidden_noise: float
    candidates: int
    """How many states, evenly along the training, validation may choose from."""
    unsupervised: float
    """This and the following weigh the loss terms of those names."""
    wasserstein: float
    entropy: float
    pull_away: float
    feature_matching: float

    @property
    def adversarial(self) -> bool:
        return bool(self.unsupervised or self.wasserstein)


class Ground(NamedTuple):
    """What the networks learn from, whichever charts are labelled."""

    inputs: Array
    features: int
    """How many of the inputs' columns come before the embedding."""
    unlabelled: Array
    """The rows that the generator imitates."""
    layout: Layout
    start: Tensors
    """Our generator's weights after `pretrain`; empty for the paper's."""


class Networks(NamedTuple):
    paths: list[list[Tensors]]
    """The candidates of each model."""
    generator: Tensors
    """The last model's, as are the glimpses."""
    glimpses: list[tuple[int, int, Tensor]]
    """A step, a class (-1 for generated rows), and those rows' last hidden layer."""


def pretrain(inputs: Array, layout: Layout, steps: int, rng: torch.Generator) -> Tensors:
    """Our generator by likelihood alone, in the state that fits a tenth of the rows best."""
    rows = torch.tensor(inputs, device=rng.device)
    order = torch.randperm(len(rows), generator=rng, device=rng.device)
    validation, fitting = order.tensor_split([min(len(rows) // 10, 2000)])
    network, batches = Generator(1, layout, rng), Batches([fitting], rng)
    network.start_at(rows.mean(0))
    optimiser = Adam(network.parameters(), 0.005, clip=50)
    best = Best(optimiser.flat)
    for step in progress("Training the generator", steps, rng, optimiser, best):
        optimiser.step(network.loss(rows[batches.draw(128)], rng), min(1, 2 - 2 * step / steps))
        if (steps - 1 - step) % 50 == 0:
            best.offer(network.loss(rows[None, validation], rng).detach())
    require_finite(best.losses, "Training the generator")
    best.restore()
    network.fit_noise(rows, rng)
    return weights(network)


def _generator(
    ground: Ground, recipe: Recipe, models: int, rng: torch.Generator
) -> Generator | PaperGenerator:
    if not recipe.extended:
        return PaperGenerator(models, ground.inputs.shape[1], recipe.hidden[0], rng)
    network = Generator(models, ground.layout, rng)
    restore(network, {name: array.repeat(models, 0) for name, array in ground.start.items()})
    return network


def _classifier_loss(
    recipe: Recipe,
    network: Classifier,
    rows: list[Tensor],
    y: Tensor,
    ramp: float,
    rng: torch.Generator,
) -> Tensor:
    """`rows` are labelled, unlabelled and, with an adversary, generated."""
    x, sizes = torch.cat(rows, 1), [part.shape[1] for part in rows]
    if recipe.input_noise:
        x = x + recipe.input_noise * normal(rng, *x.shape)
    joined = network.hidden(x, recipe.hidden_noise, rng)
    hidden, logits = joined.split(sizes, 1), network.head(x, joined).split(sizes, 1)
    loss = functional.cross_entropy(logits[0].mT, y, reduction="none").mean(1)
    loss = loss + ramp * recipe.entropy * terms.entropy(logits[1])
    loss = loss + recipe.pull_away * terms.pull_away(hidden[1])
    if recipe.adversarial:
        gap = (network.critic(hidden[2]) - network.critic(hidden[1])).mean((1, 2))
        gap = gap + 10 * network.gradient_penalty(rows[1], rows[2], rng)
        loss = (
            loss + recipe.wasserstein * gap + recipe.unsupervised * terms.unsupervised(*logits[1:])
        )
    return loss


def _generator_loss(recipe: Recipe, network: Classifier, real: Tensor, fake: Tensor) -> Tensor:
    hidden = network.hidden(fake)
    loss = recipe.pull_away * terms.pull_away(hidden)
    loss = loss - recipe.wasserstein * network.critic(hidden).mean((1, 2))
    if recipe.feature_matching:
        matched = terms.feature_matching(network.hidden(real).detach(), hidden)
        loss = loss + recipe.feature_matching * matched
    return loss  # type: ignore[no-any-return]


def fit_networks(
    recipe: Recipe,
    ground: Ground,
    labelled: Array,
    y: Array,
    masks: Sequence[Array],
    rng: torch.Generator,
) -> Networks:
    """A classifier and a generator for each mask of the `labelled` rows, whose classes are `y`.

    Each classifier has a generator of its own, so that no label reaches another fold through it.
    """
    inputs, rows, classes = (
        torch.tensor(a, device=rng.device) for a in (ground.inputs, labelled, y)
    )
    models, sizes, count = len(masks), [inputs.shape[1], *recipe.hidden], int(y.max()) + 1
    known = Batches([torch.tensor(np.flatnonzero(mask), device=rng.device) for mask in masks], rng)
    unknown = Batches([torch.tensor(ground.unlabelled, device=rng.device)] * models, rng)
    network = Classifier(models, sizes, count, rng, extended=recipe.extended)
    forger = _generator(ground, recipe, models, rng)
    if recipe.extended:
        shares = np.array([[np.bincount(y[mask]) / mask.sum()] for mask in masks])
        network.logits.bias.data[:] = torch.tensor(np.log(shares), device=rng.device)
    betas = (0.9 if recipe.extended else 0.5, 0.999)
    ours = Adam(network.parameters(), recipe.rate, betas)
    # Our generator is already trained, and is only nudged.
    theirs = Adam(forger.parameters(), recipe.rate / (30 if recipe.extended else 1), betas)
    stops = {recipe.steps * (index + 1) // recipe.candidates for index in range(recipe.candidates)}
    states: list[Tensor] = []
    glimpses: list[tuple[int, int, Tensor]] = []
    for step in progress(
        "Training the classifier", recipe.steps, rng, ours, theirs, states, glimpses
    ):
        drawn, real = known.draw(recipe.batch), inputs[unknown.draw(recipe.unlabelled_batch)]
        turn = recipe.adversarial and step % recipe.critic_steps == 0
        with torch.set_grad_enabled(turn):
            fake = [forger(recipe.unlabelled_batch, rng)] if recipe.adversarial else []
        batch = [inputs[rows[drawn]], real, *(part.detach() for part in fake)]
        ramp = step / recipe.steps if recipe.extended else 1
        loss = _classifier_loss(recipe, network, batch, classes[drawn], ramp, rng)
        if recipe.extended:
            loss = loss + network.penalty(ground.features, known.counts[:, 0]) / known.counts[:, 0]
        ours.step(loss, min(1, 1.5 * (1 - ramp)) if recipe.extended else 1)
        if turn:
            forged = _generator_loss(recipe, network, real, fake[0])
            theirs.step(
                forged + forger.loss(real, rng) if isinstance(forger, Generator) else forged
            )
        if step + 1 in stops:
            require_finite(loss.detach(), "Training the classifier")
            states.append(ours.flat.to("cpu", copy=True))
        if step in (0, recipe.steps // 4, recipe.steps - 1):
            with torch.no_grad():
                groups = [inputs[rows[classes == code][-GLIMPSED:]] for code in range(count)]
                for code, group in enumerate([forger(GLIMPSED, rng)[-1], *groups], -1):
                    hidden = network.hidden(group.expand(models, -1, -1))[-1]
                    glimpses.append((step + 1, code, hidden.cpu()))
    paths: list[list[Tensors]] = [[] for _ in masks]
    for state in states:
        ours.flat.copy_(state)
        for model, path in enumerate(paths):
            path.append(weights(network, [model]))
    return Networks(paths, weights(forger, [-1]), glimpses)


def classify(model: Tensors, inputs: Array) -> Array:
    """Scores as the other learners give them."""
    depth = sum(name.startswith("layers.") and name.endswith(".bias") for name in model)
    sizes = [inputs.shape[1], *(model[f"layers.{i}.bias"].shape[2] for i in range(depth))]
    classes, extended = model["logits.bias"].shape[2], "direct.bias" in model
    network = Classifier(1, sizes, classes, generator(0), extended=extended)
    restore(network, model)
    with torch.no_grad():
        parts = [network(part[None])[0] for part in torch.tensor(inputs).split(8192)]
    return torch.cat(parts).log_softmax(1).double().numpy()
