"""Journeys of unequal length without padding, for stacked models.

A batch is sorted by length and laid out visit by visit: all first visits, then all second visits,
and so on. A recurrent step then works on a prefix of the previous step's rows. The stacked models
share one layout, and `mask` hides the few places that a model has no visit for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


def take(rows: Tensor, index: Tensor) -> Tensor:
    """`rows[m, index[m]]` for each model m. One index may serve all."""
    models, count = rows.shape[:2]
    flat = index + count * torch.arange(models, device=rows.device)[:, None]
    return rows.flatten(0, 1).index_select(0, flat.flatten()).view(*flat.shape, *rows.shape[2:])


@dataclass(frozen=True)
class Batch:
    static: Tensor
    """(models, patients, columns)."""
    values: Tensor
    """(models, places, columns)."""
    lengths: Tensor
    endings: Tensor
    order: Tensor
    """Where each patient stood before sorting."""
    sizes: list[int]
    """The number of places of each step."""
    step: Tensor
    """Each place's visit, from 0."""
    owner: Tensor
    """Each place's patient."""

    @property
    def mask(self) -> Tensor:
        return self.step < self.lengths[:, self.owner]

    def place(self, step: Tensor, owner: Tensor | None = None) -> Tensor:
        """Where these visits are: by default, one of each patient."""
        sizes = torch.tensor(self.sizes, device=step.device)
        owner = torch.arange(self.sizes[0], device=step.device) if owner is None else owner
        return (sizes.cumsum(0) - sizes)[step] + owner

    def spread(self, rows: Tensor) -> Tensor:
        """Each patient's row at each of their visits."""
        return rows.index_select(1, self.owner)

    def before(self, rows: Tensor) -> Tensor:
        """The previous visit's row, for every visit but the first."""
        later = slice(self.sizes[0], None)
        return rows.index_select(1, self.place(self.step[later] - 1, self.owner[later]))

    def shifted(self, rows: Tensor) -> Tensor:
        """As `before`, with zeros for the first visits."""
        return torch.cat([torch.zeros_like(rows[:, : self.sizes[0]]), self.before(rows)], 1)

    def last(self, rows: Tensor) -> Tensor:
        return take(rows, self.place(self.lengths - 1))

    def reversed(self, rows: Tensor) -> Tensor:
        step = (self.lengths[:, self.owner] - 1 - self.step).clamp(min=0)
        return take(rows, self.place(step, self.owner))

    def scan(self, cell: Callable[[Tensor, Tensor], Tensor], inputs: Tensor, width: int) -> Tensor:
        """The states `cell(input, previous state)`, starting from zeros."""
        states = [inputs.new_zeros(len(inputs), self.sizes[0], width)]
        for part in inputs.split(self.sizes, 1):
            states.append(cell(part, states[-1][:, : part.shape[1]]))
        return torch.cat(states[1:], 1)

    def mean(self, losses: Tensor) -> Tensor:
        """Each model's mean over its visits."""
        mask = self.mask
        return (losses * mask).sum(1) / mask.sum(1)

    def totals(self, losses: Tensor) -> Tensor:
        """Each patient's sum over their visits."""
        empty = losses.new_zeros(self.lengths.shape)
        return empty.index_add(1, self.owner, losses * self.mask)


@dataclass(frozen=True)
class Store:
    """All journeys, patient after patient, as each model's own scores."""

    static: Tensor
    visits: Tensor
    lengths: Tensor
    """(models, patients), as `endings` is. Every patient has a visit."""
    endings: Tensor

    @cached_property
    def first(self) -> Tensor:
        return self.lengths.cumsum(1) - self.lengths

    def pack(self, patients: Tensor, lengths: Tensor | None = None) -> Batch:
        """`patients` is (models, size). With `lengths`, only that many of their visits."""
        lengths = self.lengths.gather(1, patients) if lengths is None else lengths
        lengths, order = lengths.sort(dim=1, descending=True, stable=True)
        patients = patients.gather(1, order)
        longest = lengths.amax(0)
        used = torch.arange(int(longest[0]), device=lengths.device)[:, None] < longest
        step, owner = used.nonzero().unbind(1)
        rows = self.first.gather(1, patients)[:, owner] + step.minimum(lengths[:, owner] - 1)
        return Batch(
            take(self.static, patients),
            take(self.visits, rows),
            lengths,
            self.endings.gather(1, patients),
            order,
            used.sum(1).tolist(),
            step,
            owner,
        )
