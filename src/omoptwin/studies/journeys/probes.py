"""The paper's two post-hoc GRUs: one tells real from synthetic, one predicts the next visit."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.arrays import Array
from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import Batches
from omoptwin.nn.training import generator
from omoptwin.studies.journeys.coding import Cohort
from omoptwin.studies.journeys.gru import Recurrent
from omoptwin.studies.journeys.models import FOLDS, store_of
from omoptwin.studies.journeys.network import ClinicalGan
from omoptwin.studies.journeys.packing import Batch
from omoptwin.studies.journeys.summaries import concatenate

WIDTH = 16
BATCH = 48


class Probe:
    """Stacked GRUs over the same journeys, each of which learns from its own `rows` of them."""

    def __init__(self, gan: ClinicalGan, scores: Cohort, rows: list[Array], outputs: int) -> None:
        self.gan, self.rng = gan, generator(0)
        self.store = store_of([scores] * len(rows), self.rng.device)
        self.batches = Batches([torch.from_numpy(own) for own in rows], self.rng)
        inputs = gan.static.inputs[-1] + gan.visit.inputs[-1]
        self.network = Recurrent(len(rows), inputs, WIDTH, outputs, self.rng)

    def outputs(self, batch: Batch) -> Tensor:
        static = batch.spread(self.gan.static.features(batch.static).nan_to_num())
        return self.network.forward(
            batch, static, self.gan.visit.features(batch.values).nan_to_num()
        )

    def fit(self, loss: Callable[[Batch], Tensor], steps: int) -> None:
        optimiser = Adam(self.network.parameters(), 0.02, decay=0.3)
        for step in range(steps):
            optimiser.step(loss(self.store.pack(self.batches.draw(BATCH))), 1 - step / steps)
        self.network.requires_grad_(False)

    def pack(self, patients: Array) -> Batch:
        return self.store.pack(torch.from_numpy(patients).expand(len(self.store.lengths), -1))


def discriminate(gan: ClinicalGan, real: Cohort, twins: Cohort, fold: Array, steps: int) -> Array:
    """Out-of-fold chances of being synthetic, for the real patients and then for their twins."""
    labelled = [replace(c, endings=np.full(len(fold), k)) for k, c in enumerate((real, twins))]
    both = np.tile(fold, 2)
    probe = Probe(gan, concatenate(labelled), [np.flatnonzero(both != f) for f in range(FOLDS)], 1)

    def logits(batch: Batch) -> Tensor:
        return batch.last(probe.outputs(batch))[..., 0]

    probe.fit(lambda b: functional.softplus(logits(b) * (1 - 2 * b.endings)).mean(1), steps)
    batch = probe.pack(np.arange(len(both)))
    chances = logits(batch).gather(1, batch.order.argsort(1)).sigmoid().numpy()
    return np.asarray(chances[both, np.arange(len(both))])


def next_step_losses(
    gan: ClinicalGan, real: Cohort, fold: Array, teacher: Cohort, taught: list[Array], steps: int
) -> Array:
    """Each real patient's summed loss, under a GRU that learnt from their fold's `taught` rows.

    The loss is the squared error of scores plus the cross-entropy of categories and missing flags.
    """
    rows = [len(fold) + own for own in taught]
    probe = Probe(gan, concatenate([real, teacher]), rows, gan.visit.outputs[-1])

    def losses(batch: Batch) -> Tensor:
        outputs = batch.shifted(probe.outputs(batch)).mT
        return gan.visit.loss(outputs, batch.values, likelihood=False) * (batch.step > 0)

    probe.fit(lambda batch: batch.mean(losses(batch)), steps)
    batch = probe.pack(np.arange(len(fold)))
    totals = batch.totals(losses(batch)).gather(1, batch.order.argsort(1)).numpy()
    return np.asarray(totals[fold, np.arange(len(fold))], np.float64)
