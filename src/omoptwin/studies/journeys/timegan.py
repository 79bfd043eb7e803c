"""TimeGAN (Yoon et al. 2019), the paper's comparator: no static columns, and no endings."""

from itertools import chain

import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import Batches
from omoptwin.nn.training import progress, require_finite, uniform
from omoptwin.studies.journeys.gru import Recurrent
from omoptwin.studies.journeys.network import Architecture, Networks
from omoptwin.studies.journeys.packing import Batch, Store

BATCH = 64
IDLE_BELOW = 0.15
"""The discriminator rests while its loss is below this."""


class TimeGan(Networks):
    def __init__(
        self, design: Architecture, models: int, rng: torch.Generator, layers: int
    ) -> None:
        super().__init__(design, models, rng)
        width, features = design.width, self.visit.inputs[-1]
        self.encoder = Recurrent(models, features, width, width, rng, layers)
        self.decoder = Recurrent(models, width, width, self.visit.outputs[-1], rng, layers)
        self.generator = Recurrent(models, features, width, width, rng, layers)
        self.supervisor = Recurrent(models, width, width, width, rng, max(layers - 1, 1))
        self.discriminator = Recurrent(models, width, width, 1, rng, layers)

    def encode(self, batch: Batch) -> Tensor:
        return self.encoder.forward(batch, self.visit.features(batch.values).nan_to_num()).sigmoid()

    def generate(self, batch: Batch, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Latents for journeys as long as the batch's: from the generator, and once supervised."""
        noise = uniform(rng, *batch.values.shape[:2], self.visit.inputs[-1])
        raw = self.generator(batch, noise).sigmoid()
        return raw, self.supervisor(batch, raw).sigmoid()

    def reconstruction(self, batch: Batch, latent: Tensor) -> Tensor:
        losses = self.visit.loss(self.decoder(batch, latent).mT, batch.values, likelihood=False)
        return 10 * (batch.mean(losses) / len(self.design.visit)).sqrt()

    def supervised(self, batch: Batch, latent: Tensor) -> Tensor:
        errors = batch.shifted(self.supervisor(batch, latent).sigmoid()) - latent
        return batch.mean(errors.square().mean(2) * (batch.step > 0))

    def judged(self, batch: Batch, latent: Tensor, *, real: bool) -> Tensor:
        logits = self.discriminator(batch, latent)[..., 0]
        return batch.mean(functional.softplus(-logits if real else logits))

    def moments(self, batch: Batch, latent: Tensor) -> Tensor:
        """The gaps between real and decoded scores' means and SDs."""
        real = batch.values[..., self.visit.continuous]
        fake = self.decoder(batch, latent)[..., self.visit.mixtures[0]]
        weights = (~real.isnan() & batch.mask[..., None]).float()
        weights /= weights.sum(1, keepdim=True).clamp(min=1)
        both = torch.stack([real.nan_to_num(), fake])
        means = (both * weights).sum(2, keepdim=True)
        spreads = (((both - means).square() * weights).sum(2, keepdim=True) + 1e-6).sqrt()
        return (means.diff(dim=0).abs() + spreads.diff(dim=0).abs()).mean((0, 2, 3))


def fit_timegan(
    gan: TimeGan, store: Store, rows: list[Tensor], rng: torch.Generator, steps: int, rate: float
) -> None:
    """The three phases of the reference implementation, each of `steps`."""
    batches = Batches(rows, rng)
    coding = Adam(chain(gan.encoder.parameters(), gan.decoder.parameters()), rate)
    generating = Adam(chain(gan.generator.parameters(), gan.supervisor.parameters()), rate)
    judging = Adam(gan.discriminator.parameters(), rate)
    for step in progress("Training TimeGAN", 3 * steps, rng, coding, generating, judging):
        batch, phase = store.pack(batches.draw(BATCH)), step // steps
        if phase == 0:
            coding.step(gan.reconstruction(batch, gan.encode(batch)))
        elif phase == 1:
            generating.step(gan.supervised(batch, gan.encode(batch).detach()))
        else:
            for _ in range(2):
                latent, fakes = gan.encode(batch), gan.generate(batch, rng)
                loss = 100 * gan.supervised(batch, latent.detach()).sqrt()
                loss = loss + 100 * gan.moments(batch, fakes[1])
                generating.step(sum((gan.judged(batch, f, real=True) for f in fakes), loss))
                coding.step(gan.reconstruction(batch, latent) + 0.1 * gan.supervised(batch, latent))
            loss = gan.judged(batch, latent.detach(), real=True)
            loss = sum((gan.judged(batch, f.detach(), real=False) for f in fakes), loss)
            judging.step(loss * (loss > IDLE_BELOW))
            if step % 20 == 0:
                require_finite(loss, "Training TimeGAN")
