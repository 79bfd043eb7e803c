"""ADTEP: two auto-encoders, a treatment generator, its discriminator and an outcome predictor."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.nn.stack import MLP, Linear
from omoptwin.nn.training import uniform


@dataclass(frozen=True)
class Architecture:
    features: int
    treatments: int
    width: int
    """Of the patient's code."""
    extended: bool
    """Ours: smooth rectifiers, terms that let effects differ by patient, and a discriminator that
    sees the patient. As published, a treatment moves every patient's log-odds equally."""

    @property
    def code(self) -> int:
        """The width of the treatments' code."""
        return max(self.treatments // 2, 4 if self.extended else 1)


def _glorot(network: nn.Module, rng: torch.Generator) -> None:
    for layer in (module for module in network.modules() if isinstance(module, Linear)):
        bound = (6 / sum(layer.weight.shape[1:])) ** 0.5
        layer.weight.data.uniform_(-bound, bound, generator=rng)
        layer.bias.data.zero_()


class Adtep(nn.Module):
    """All but the discriminator, for a stack of models."""

    def __init__(self, models: int, shape: Architecture, rng: torch.Generator) -> None:
        super().__init__()
        self.shape = shape
        d, k, width = shape.features, shape.treatments, shape.width
        self.patient = Linear(models, d, width, rng)
        self.treatment = Linear(models, k, shape.code, rng)
        self.generator = MLP(models, [width + 1, k, k], rng, torch.sigmoid)
        self.predictor = Linear(models, width + shape.code, 1, rng)
        self.patient_bias, self.treatment_bias = (
            nn.Parameter(torch.zeros(models, 1, size, device=rng.device)) for size in (d, k)
        )
        if shape.extended:
            self.direct = Linear(models, d, 1, rng)
            self.modifiers = Linear(models, width, k, rng)
            for layer in (self.direct, self.modifiers):
                layer.weight.data.zero_(), layer.bias.data.zero_()
        else:
            _glorot(self, rng)

    def encode(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        activation = functional.silu if self.shape.extended else torch.relu
        return activation(self.patient(x)), self.treatment(a).sigmoid()

    def outcome(self, x: Tensor, a: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """The log-odds, or the standardised outcome, as (models, rows, 1)."""
        value: Tensor = self.predictor(torch.cat([u, v], 2))
        if self.shape.extended:
            value = value + self.direct(x) + (self.modifiers(u) * (a - 0.5)).sum(2, keepdim=True)
        return value

    def forward(self, x: Tensor, a: Tensor) -> Tensor:
        return self.outcome(x, a, *self.encode(x, a))

    def reconstruction(self, x: Tensor, a: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """Both auto-encoders' losses. Each decoder is tied to its encoder's weights."""
        patient = torch.baddbmm(self.patient_bias, u, self.patient.weight.mT)
        logits = torch.baddbmm(self.treatment_bias, v, self.treatment.weight.mT)
        treatment = functional.binary_cross_entropy_with_logits(logits, a, reduction="none")
        return (patient - x).square().mean((1, 2)) + treatment.mean((1, 2))

    def prescribe(self, u: Tensor, y: Tensor, rng: torch.Generator) -> Tensor:
        """Generated treatments. The generator sees the outcome, so it is no recommender."""
        raw: Tensor = self.generator(torch.cat([u, y], 2))
        if not self.shape.extended:
            return raw
        # Noughts and ones, as real treatments are, with the gradient of their probabilities.
        chance = raw.sigmoid()
        return chance + ((uniform(rng, *raw.shape) < chance).float() - chance).detach()

    def penalty(self, strength: Tensor) -> Tensor:
        if not self.shape.extended:
            layers = [self.patient, self.treatment, *self.generator.layers]
            total = sum(layer.weight.square().sum((1, 2)) for layer in layers)
            return strength * total + 0.01 * self.predictor.weight.square().sum((1, 2))
        # Each feature's weights are penalised as a group, so that idle features drop out.
        inputs = torch.cat([self.patient.weight, self.direct.weight], 2).square().sum(2)
        outputs = sum(
            layer.weight.square().sum((1, 2)) for layer in (self.predictor, self.modifiers)
        )
        return strength * ((inputs + 1e-6).sqrt().sum(1) + 0.1 * (inputs.sum(1) + outputs))


class Discriminator(MLP):
    def __init__(self, models: int, shape: Architecture, rng: torch.Generator) -> None:
        seen = shape.treatments + (shape.width + 1) * shape.extended
        super().__init__(models, [seen, shape.code, 1], rng, torch.sigmoid)
        self.conditional = shape.extended
        _glorot(self, rng)

    def loss(self, a: Tensor, context: Tensor, *, real: bool) -> Tensor:
        """Each model's cross-entropy, were these treatments real, or generated."""
        logit = self.forward(torch.cat([a, context], 2) if self.conditional else a)
        return functional.softplus(-logit if real else logit).mean((1, 2))
