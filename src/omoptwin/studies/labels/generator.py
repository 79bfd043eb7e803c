"""The two generators of the classifier's inputs: a patient's features, and their embedding."""

from typing import Any, NamedTuple, cast

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.nn.stack import MLP, Linear
from omoptwin.nn.training import normal, uniform
from omoptwin.studies.labels.classifier import NormalisedLinear

LATENT, WIDTH, MODES = 32, 128, 64
FEWEST = 8
DIVERGENCE = 0.4
"""Its weight. At 1, the decoder ignores the latent code for all but the strongest correlations."""


class PaperGenerator(nn.Module):
    def __init__(self, models: int, outputs: int, width: int, rng: torch.Generator) -> None:
        super().__init__()
        self.first, self.second = Linear(models, 200, width, rng), Linear(models, width, width, rng)
        self.last = NormalisedLinear(models, width, outputs, rng)

    def forward(self, rows: int, rng: torch.Generator) -> Tensor:
        """Layers are normalised over the batch, so draw a large one."""
        h = uniform(rng, len(self.last.bias), rows, 200)
        for layer in (self.first, self.second):
            h = layer(h)
            h = h - h.mean(1, keepdim=True)
            h = functional.elu(h * (h.square().mean(1, keepdim=True) + 1e-5).rsqrt())
        return torch.tanh(self.last(h))


class Layout(NamedTuple):
    """What each of the classifier's inputs is."""

    groups: NDArray[Any]
    """(inputs, groups): the group of each indicator, of which at most one is set in a row."""
    optional: NDArray[Any]
    """For each group, whether a row may have none set."""
    missing: NDArray[Any]
    """For each number, the input that says when it is missing, or -1."""


class Generator(nn.Module):
    """Ours gives a distribution for each column, and is also trained by likelihood, as the
    decoder of a variational auto-encoder. Its rows are valid: one category each, gaps as gaps."""

    def __init__(self, models: int, layout: Layout, rng: torch.Generator) -> None:
        super().__init__()
        self.groups, self.optional, self.missing = (
            torch.tensor(a, device=rng.device) for a in layout
        )
        self.discrete, size = self.groups.sum(1), len(self.groups)
        self.encoder = MLP(models, [size, WIDTH, 2 * LATENT], rng)
        self.decoder = MLP(models, [LATENT, WIDTH, size], rng)
        self.log_spread = nn.Parameter(torch.full((models, 1, size), -0.5, device=rng.device))
        # The noise is a mixture of normals: their shares, centres and spreads.
        self.shares: Tensor
        self.modes: Tensor
        self.register_buffer("shares", torch.ones(models, MODES, device=rng.device))
        self.register_buffer("modes", torch.ones(models, MODES, 2 * LATENT, device=rng.device))

    @property
    def _bias(self) -> Tensor:
        return cast(Linear, self.decoder.layers[-1]).bias.data

    def start_at(self, means: Tensor) -> None:
        """With each input's frequency or mean, which rare categories would be slow to reach."""
        self._bias[:] = self._log_odds(means)

    @torch.no_grad()
    def fit_noise(self, rows: Tensor, rng: torch.Generator) -> None:
        """By k-means on real rows' codes. A mode of few patients is dropped: it would be them."""
        some = torch.randperm(len(rows), generator=rng, device=rng.device)[:20_000]
        codes = self._code(rows[None, some], rng)[0][0]
        centres = codes[: max(min(len(codes) // (3 * FEWEST), MODES), 1)]
        for _ in range(10):
            members = functional.one_hot(torch.cdist(codes, centres).argmin(1), MODES).float().T
            counts = members.sum(1, keepdim=True)
            means = members @ codes / counts.clamp(min=1)
            centres = means[counts[:, 0] >= FEWEST]
        spreads = (
            (members @ codes.square() / counts.clamp(min=1) - means.square()).clamp(min=0).sqrt()
        )
        self.shares[:] = (counts * (counts >= FEWEST))[:, 0] / len(codes)
        self.modes[:] = torch.cat([means, spreads], 1) * (counts >= FEWEST)

    @torch.no_grad()
    def match_frequencies(self, means: Tensor, rng: torch.Generator) -> None:
        """Moves each indicator's bias until it is set as often as in real rows."""
        for _ in range(4):
            drawn = self.forward(8000, rng)[0].mean(0)
            change = self._log_odds(means) - self._log_odds(drawn)
            self._bias.add_(change.clamp(-1, 1) * self.discrete)

    def _log_odds(self, means: Tensor) -> Tensor:
        rest = self.groups @ torch.where(self.optional > 0, 1 - means @ self.groups, 1)
        return torch.where(self.discrete > 0, ((means + 1e-4) / (rest + 1e-4)).log(), means)

    def _code(self, rows: Tensor, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """A draw of each row's latent code, and its divergence from the standard normal."""
        mean, log_variance = self.encoder(rows).chunk(2, 2)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(2) / 2
        return mean + (log_variance / 2).exp() * normal(rng, *mean.shape), divergence

    def _odds(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """Each indicator's odds, and each group's total."""
        odds = output.clamp(-15, 15).exp()
        return odds, odds @ self.groups + self.optional

    def _recorded(self, rows: Tensor) -> Tensor:
        """1 for each number that is not missing."""
        return (1 - self.discrete) * (1 - rows[..., self.missing] * (self.missing >= 0))

    def forward(self, rows: int, rng: torch.Generator) -> Tensor:
        mode = torch.multinomial(self.shares, rows, replacement=True, generator=rng)
        centre, spread = self.modes.take_along_dim(mode[:, :, None], 1).chunk(2, 2)
        output = self.decoder(centre + spread * normal(rng, *centre.shape))
        odds, totals = self._odds(output)
        chance = odds * (totals.reciprocal() @ self.groups.T)
        with torch.no_grad():
            mass = chance @ self.groups
            dart = (mass.cumsum(2) - mass + uniform(rng, *mass.shape)) @ self.groups.T
            past = chance.cumsum(2) - dart
            drawn = ((past > 0) & (past <= chance)).float()
        numbers = torch.addcmul(output, self.log_spread.exp(), normal(rng, *output.shape))
        # Indicators are noughts and ones, with the gradient of their probabilities.
        return drawn + (chance - chance.detach()) + numbers * self._recorded(drawn)

    def loss(self, rows: Tensor, rng: torch.Generator) -> Tensor:
        """The negative evidence lower bound."""
        code, divergence = self._code(rows, rng)
        output = self.decoder(code)
        categories = (
            self._odds(output)[1].log().sum(2) - (rows * output.clamp(-15, 15)) @ self.discrete
        )
        spread = self.log_spread.clamp(min=-2.5)
        numbers = ((rows - output) * (-spread).exp()).square() / 2 + spread
        total: Tensor = (
            DIVERGENCE * divergence + categories + (numbers * self._recorded(rows)).sum(2)
        )
        return total.mean(1)
