"""Rows of mixed types as network inputs, and network outputs as distributions over such rows.

A row holds normal scores and category codes, with NaN where a value is missing. Inside this module
tensors are (models, columns, rows), so that a column's arithmetic runs on contiguous memory.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.nn.training import uniform
from omoptwin.studies.journeys.cells import CELLS, HIGH, LOW, MIDDLE, REACH

PARTS = 3
MIXTURE = 3 * PARTS - 1
"""Outputs for a score: location, log scale, and each further part's shift, log scale and logit."""


class Field(NamedTuple):
    levels: int
    """0 for a continuous column."""
    missing: bool


def cell(scores: Tensor) -> Tensor:
    return ((scores.nan_to_num() + REACH) * (CELLS / 2 / REACH)).long().clamp_(0, CELLS - 1)


def choose(logits: Tensor, rng: torch.Generator) -> Tensor:
    """A draw from the softmax over axis 1."""
    bounds = (logits - logits.amax(1, keepdim=True)).exp_().cumsum_(1)
    point = uniform(rng, len(logits), 1, logits.shape[2]) * bounds[:, -1:]
    return (point >= bounds[:, :-1]).sum(1, keepdim=True)


def _mixture(outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The locations, log scales and logits of a mixture of logistics, with the parts on axis 1."""
    location, scale, others = outputs.split([1, 1, MIXTURE - 2], 1)
    others = others.unflatten(1, (3, PARTS - 1))
    first = torch.zeros_like(others[:, :, :1])
    shifts, scales, logits = torch.cat([first, others], 2).unbind(1)
    scales = (scale + scales).clamp(-6, 1.5)
    return location + shifts * scale.clamp(-6, 1.5).exp(), scales, logits


class Layout(nn.Module):
    """Where each column's features and outputs are. Its missing flag, if it has one, is last."""

    table: Tensor
    centre: Tensor

    def __init__(self, models: int, fields: Sequence[Field], device: torch.device) -> None:
        super().__init__()
        self.fields = fields
        self.inputs = [0, *accumulate((f.levels or 2) + f.missing for f in fields)]
        self.outputs = [0, *accumulate((f.levels or MIXTURE) + f.missing for f in fields)]
        self.register_buffer("table", torch.zeros(models, 4, len(fields), CELLS, device=device))
        self.register_buffer("centre", torch.zeros(models, self.inputs[-1], 1, device=device))

        def index(numbers: Sequence[int]) -> Tensor:
            return torch.tensor(numbers, dtype=torch.int64, device=device)

        self.continuous = index([j for j, f in enumerate(fields) if not f.levels])
        self.categorical = index([j for j, f in enumerate(fields) if f.levels])
        self.optional = index([j for j, f in enumerate(fields) if f.missing])
        starts, sizes = index(self.outputs), index([f.levels for f in fields])[self.categorical]
        self.mixtures = starts[self.continuous] + index(range(MIXTURE))[:, None]
        self.flags = starts[self.optional + 1] - 1
        group = torch.repeat_interleave(sizes)
        self.first_levels = sizes.cumsum(0) - sizes
        level = index(range(len(group))) - self.first_levels[group]
        self.levels = starts[self.categorical][group] + level
        self.membership = (group == index(range(len(sizes)))[:, None]).float()

    def span(self, j: int) -> tuple[slice, slice]:
        """A column's outputs and features."""
        return slice(*self.outputs[j : j + 2]), slice(*self.inputs[j : j + 2])

    def column_features(self, j: int, values: Tensor) -> Tensor:
        field = self.fields[j]
        if field.levels:
            levels = torch.arange(field.levels, device=values.device)[:, None]
            parts = [(values == levels) + 0 * values]
        else:
            # The absolute score lets a linear map bend, or widen a band at the extremes.
            parts = [values, values.abs()]
        parts += [values.isnan().float()] * field.missing
        return torch.cat(parts, 1) - self.centre[:, self.span(j)[1]]

    def features(self, rows: Tensor) -> Tensor:
        """(models, rows, features), centred. A missing value's are NaN, apart from its flag."""
        columns = rows.mT.contiguous().split(1, 1)
        return torch.cat([self.column_features(*column) for column in enumerate(columns)], 1).mT

    def look_up(self, what: int, j: int, scores: Tensor) -> Tensor:
        return self.table[:, what, j : j + 1].gather(2, cell(scores))

    def loss(self, outputs: Tensor, rows: Tensor, *, likelihood: bool) -> Tensor:
        """Each row's cross-entropy. Without `likelihood`, scores add their squared error."""
        values = rows.mT
        known, values = ~values.isnan(), values.nan_to_num()
        flags, absent = outputs.index_select(1, self.flags), (~known[:, self.optional]).float()
        total = functional.binary_cross_entropy_with_logits(flags, absent, reduction="none").sum(1)

        logits = outputs.index_select(1, self.levels).clamp(-30, 30)
        chosen = logits.gather(1, self.first_levels[:, None] + values[:, self.categorical].long())
        surprise = (self.membership @ logits.exp()).log() - chosen
        total = total + (surprise * known[:, self.categorical]).sum(1)

        scores = values[:, self.continuous]
        if likelihood:
            surprise = self._surprise(outputs, scores)
        else:
            surprise = (outputs.index_select(1, self.mixtures[0]) - scores).square()
        return total + (surprise * known[:, self.continuous]).sum(1)

    def _surprise(self, outputs: Tensor, scores: Tensor) -> Tensor:
        """Of the whole interval that rounds to the value, so ties and bounds are exact."""
        cells = cell(scores)
        low, high = (
            self.table[:, e, self.continuous].gather(2, cells)[:, None] for e in (LOW, HIGH)
        )
        parameters = outputs.index_select(1, self.mixtures.flatten())
        location, scale, logits = _mixture(parameters.unflatten(1, self.mixtures.shape))
        sharpness = (-scale).exp()
        # sigmoid(b) - sigmoid(a) as a product, which loses no digits to cancellation.
        a, b = (
            ((location - low) * sharpness).clamp(-25, 25),
            ((high - location) * sharpness).clamp(-25, 25),
        )
        inside = a.sigmoid() * b.sigmoid() * -((low - high) * sharpness).clamp(min=-25).expm1()
        weights = logits.clamp(-15, 15).exp()
        return weights.sum(1).log() - (weights * inside).sum(1).log()

    def draw_column(
        self, j: int, outputs: Tensor, rng: torch.Generator, *, likelihood: bool
    ) -> Tensor:
        field, shape = self.fields[j], (len(outputs), 1, outputs.shape[2])
        if field.levels:
            values = choose(outputs[:, : field.levels], rng).float()
        else:
            values = outputs[:, :1]
            if likelihood:
                location, scale, logits = _mixture(outputs[:, :MIXTURE])
                part, noise = choose(logits, rng), uniform(rng, *shape).logit_(1e-7)
                values = location.gather(1, part).addcmul_(scale.gather(1, part).exp_(), noise)
            # Real rows with equal values have equal scores, so drawn rows must have too.
            tied = self.look_up(MIDDLE, j, values)
            values = tied.where(~tied.isnan(), values)
        if field.missing:
            values = values.masked_fill(uniform(rng, *shape) < outputs[:, -1:].sigmoid(), torch.nan)
        return values

    def read_out(self, outputs: Tensor, rng: torch.Generator) -> Tensor:
        """Rows from a decoder's outputs: its scores as they are, categories and flags drawn."""
        parts = outputs.tensor_split(self.outputs[1:-1], 1)
        drawn = [self.draw_column(j, part, rng, likelihood=False) for j, part in enumerate(parts)]
        return torch.cat(drawn, 1).mT


class Chain(nn.Module):
    """A row's distribution, column by column: each given a context and the columns before it.

    A missing value is stood in for by the features in `carried`, which are the last known.
    """

    gain: Tensor
    """Scales each output's weights, so that a steady measure's are learnt in finer steps."""

    def __init__(self, layout: Layout, context: int) -> None:
        super().__init__()
        # In a tuple, so that the layout's tables are not saved again with each chain.
        self._layout, self.context = (layout,), context
        models, device = len(layout.centre), layout.centre.device
        inputs, outputs = (
            torch.repeat_interleave(torch.tensor(edges, device=device).diff())
            for edges in (layout.inputs, layout.outputs)
        )
        self.earlier = functional.pad(outputs[:, None] > inputs, (context, 0), value=True)
        self.weight = nn.Parameter(torch.zeros(models, *self.earlier.shape, device=device))
        self.bias = nn.Parameter(torch.zeros(models, len(outputs), 1, device=device))
        self.register_buffer("gain", torch.ones_like(self.bias))

    @property
    def layout(self) -> Layout:
        return self._layout[0]

    def loss(self, rows: Tensor, features: Tensor, *context: Tensor) -> Tensor:
        inputs = torch.cat([*context, features], 2).mT
        outputs = torch.baddbmm(self.bias, self.weight * (self.gain * self.earlier), inputs)
        return self.layout.loss(outputs, rows, likelihood=True)

    def draw(
        self, given: Tensor, carried: Tensor, rng: torch.Generator, *context: Tensor
    ) -> Tensor:
        """Rows whose first columns are `given`."""
        layout, features = self.layout, carried.mT.clone(memory_format=torch.contiguous_format)
        outer, inner = (self.weight * self.gain).tensor_split([self.context], 2)
        outputs = torch.baddbmm(self.bias, outer, torch.cat([carried[..., :0], *context], 2).mT)
        columns = list(given.mT.unbind(1))
        for j in range(len(layout.fields)):
            own, inputs = layout.span(j)
            if j >= given.shape[2]:
                done = slice(inputs.start)
                part = outputs[:, own].baddbmm(inner[:, own, done], features[:, done])
                columns.append(layout.draw_column(j, part, rng, likelihood=True)[:, 0])
            new = layout.column_features(j, columns[j][:, None])
            features[:, inputs] = features[:, inputs].where(new.isnan(), new)
        return torch.stack(columns, 2)
