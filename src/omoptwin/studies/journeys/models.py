"""Networks with the coding of their columns: from arrays to tensors, to the store and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from pydantic import TypeAdapter
from torch import Tensor

from omoptwin.arrays import Array
from omoptwin.nn.columns import Categorical, Column, Continuous
from omoptwin.nn.stack import restore, weights
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.journeys.cells import CELLS, REACH
from omoptwin.studies.journeys.coding import Coding, Cohort
from omoptwin.studies.journeys.heads import Field
from omoptwin.studies.journeys.network import Architecture, ClinicalGan, Networks
from omoptwin.studies.journeys.packing import Batch, Store

FOLDS = 5
ARCHITECTURE = TypeAdapter(Architecture)
CENTRING_ROWS = 20_000
FEWEST_FOR_SCHEDULE = 10


def architecture_of(
    coding: Coding, cohort: Cohort, width: int, *, likelihood: bool
) -> Architecture:
    static, visit = (
        [Field(len(c.levels) if isinstance(c, Categorical) else 0, c.missing) for c in columns]
        for columns in (coding.static, coding.visit)
    )
    longest, dated = int(cohort.lengths.max()), coding.clock.startswith("date")
    return Architecture(static, visit, coding.dropout, longest, dated, width, likelihood)


def store_of(scores: Sequence[Cohort], device: torch.device) -> Store:
    """The same journeys, scored by each stacked model's coding."""
    parts = zip(*((c.static, c.visits, c.lengths, c.endings) for c in scores), strict=True)
    return Store(*(torch.from_numpy(np.stack(part)).to(device) for part in parts))


def pack_all(scores: Cohort) -> tuple[Batch, Tensor]:
    """One model's batch of all these journeys, and the place in it of each of their visits."""
    batch = store_of([scores], torch.device("cpu")).pack(torch.arange(len(scores.lengths))[None])
    owner = batch.order[0].argsort()[scores.patient]
    return batch, batch.place(torch.from_numpy(scores.number - 1), owner)


def score_table(column: Column) -> Array:
    """See `cells`. The middle is NaN where a cell holds values of its own."""
    if not isinstance(column, Continuous):
        return np.zeros((4, CELLS))
    edges = np.linspace(-REACH, REACH, CELLS + 1)
    decoded = column.decode((edges[1:] + edges[:-1]) / 2)
    values = decoded.to_numpy()
    low, high = (np.searchsorted(values, values, side) for side in ("left", "right"))
    edges[[0, -1]] = -30, 30
    middle = np.where(
        (high - low > 1) | (low == 0) | (high == CELLS), column.encode(decoded), np.nan
    )
    return np.stack([middle, edges[low], edges[high], values])


def _schedule(cohort: Cohort, longest: int) -> Tensor:
    """See `Networks.schedule`. Zeros for a visit that too few patients had."""
    elapsed = cohort.running_sums(cohort.visits[:, 0])
    order, counts = cohort.number.argsort(), np.bincount(cohort.number)
    schedule = torch.zeros(longest + 2, 2)
    for number, times in enumerate(np.split(elapsed[order], counts.cumsum()[:-1])):
        if len(times) >= FEWEST_FOR_SCHEDULE:
            low, usual, high = np.quantile(times, [0.15, 0.5, 0.85])
            spread = high - low or times.std()
            schedule[number] = torch.tensor(
                [usual, 1 / spread if spread > 1e-6 * abs(usual) + 1e-7 else 0]
            )
    return schedule


def adapt(
    networks: Networks, codings: Sequence[Coding], cohort: Cohort, store: Store, rows: list[Tensor]
) -> None:
    """Gives each stacked model the scales, means and extent of its own training patients."""
    for index, (coding, own) in enumerate(zip(codings, rows, strict=True)):
        patients = own.cpu().numpy()
        visits = torch.from_numpy(np.flatnonzero(np.isin(cohort.patient, patients)))
        for layout, columns, scores, chosen in (
            (networks.static, coding.static, store.static, own),
            (networks.visit, coding.visit, store.visits, visits),
        ):
            layout.table[index] = torch.from_numpy(np.stack([score_table(c) for c in columns], 1))
            sample = scores[:, chosen[:: 1 + len(chosen) // CENTRING_ROWS]]
            layout.centre[index, :, 0] = layout.features(sample)[index].nanmean(0).nan_to_num()
        spans = cohort.durations[patients]
        usual = np.quantile(spans[spans > 0], 0.95) if spans.any() else 1
        extent = [cohort.lengths[patients].max(), spans.max() * 1.0001, usual]
        networks.extent[index, 0] = torch.tensor(extent)
        training, visit = cohort.take(patients), networks.visit
        networks.schedule[index] = _schedule(training, networks.design.longest)
        counts = np.bincount(training.number, minlength=networks.design.longest + 2)
        for j in visit.optional.tolist():
            absent, flag = np.isnan(training.visits[:, j]), visit.inputs[j + 1] - 1
            excess = np.bincount(training.number, absent - absent.mean(), len(counts))
            excess *= (counts >= FEWEST_FOR_SCHEDULE) / counts.clip(1)
            networks.skipped[index, :, flag] = torch.from_numpy(excess)


def to_model(networks: Networks, index: int, coding: Coding, **more: Any) -> Model:
    design = ARCHITECTURE.dump_python(networks.design, mode="json")
    description = {"design": design, "coding": coding.model_dump(mode="json"), **more}
    return Model("journeys", description, weights(networks, [index]))


@dataclass(frozen=True)
class Fitted:
    """One trained ClinicalGAN, on the CPU."""

    gan: ClinicalGan
    coding: Coding
    horizon: int

    @classmethod
    def load(cls, model: Model) -> Self:
        described = model.description
        gan = ClinicalGan(ARCHITECTURE.validate_python(described["design"]), 1, generator(0))
        restore(gan, model.tensors)
        coding = Coding.model_validate(described["coding"])
        return cls(gan.requires_grad_(False), coding, described["horizon"])
