"""Gated recurrent units for stacked models and packed journeys."""

from typing import cast

import torch
from torch import Tensor, nn

from omoptwin.nn.stack import MLP, Linear
from omoptwin.studies.journeys.packing import Batch


class Gru(nn.Module):
    """The equations of torch's own GRU, which cannot be stacked."""

    def __init__(self, models: int, inputs: int, width: int, rng: torch.Generator) -> None:
        super().__init__()
        self.width = width
        self.inputs = Linear(models, inputs, 3 * width, rng)
        self.hidden = Linear(models, width, 3 * width, rng)

    def _cell(self, inputs: Tensor, state: Tensor) -> Tensor:
        sizes = [2 * self.width, self.width]
        gates, news = inputs.split(sizes, 2)
        own_gates, own_news = self.hidden(state).split(sizes, 2)
        reset, keep = (gates + own_gates).sigmoid_().chunk(2, 2)
        return torch.lerp(news.addcmul(reset, own_news).tanh_(), state, keep)

    def step(self, state: Tensor, *inputs: Tensor) -> Tensor:
        return self._cell(self.inputs(torch.cat(inputs, 2)), state)

    def forward(self, batch: Batch, *inputs: Tensor) -> Tensor:
        return batch.scan(self._cell, self.inputs(torch.cat(inputs, 2)), self.width)


class Recurrent(nn.Module):
    """GRU layers, and a linear map of the last one's state at each visit."""

    def __init__(
        self,
        models: int,
        inputs: int,
        width: int,
        outputs: int,
        rng: torch.Generator,
        layers: int = 1,
    ) -> None:
        super().__init__()
        sizes = [inputs] + [width] * (layers - 1)
        self.layers = nn.ModuleList(Gru(models, size, width, rng) for size in sizes)
        self.head = Linear(models, width, outputs, rng)

    @property
    def first(self) -> Gru:
        return cast(Gru, self.layers[0])

    def forward(self, batch: Batch, *inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = (layer(batch, *inputs),)
        return self.head.forward(inputs[0])


class Bidirectional(nn.Module):
    """One logit per visit, from the visits before it and the visits after it."""

    def __init__(self, models: int, inputs: int, width: int, rng: torch.Generator) -> None:
        super().__init__()
        self.onward, self.backward = (Gru(models, inputs, width, rng) for _ in range(2))
        self.head = MLP(models, [2 * width, width, 1], rng)

    def forward(self, batch: Batch, *inputs: Tensor) -> Tensor:
        rows = torch.cat(inputs, 2)
        backward = batch.reversed(self.backward(batch, batch.reversed(rows)))
        return self.head.forward(torch.cat([self.onward(batch, rows), backward], 2))[..., 0]
