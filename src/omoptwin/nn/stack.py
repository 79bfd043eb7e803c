"""Many small networks trained as one.

A small network's cost is per operation, not per FLOP. So seeds, folds, bootstrap refits and
hyper-parameter settings share each operation: every parameter and activation has a leading axis
with one entry per model, and the sum of the models' losses gives each its own gradient.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Linear(nn.Module):
    """(models, rows, inputs) to (models, rows, outputs), initialised as torch's own layer."""

    def __init__(self, models: int, inputs: int, outputs: int, rng: torch.Generator) -> None:
        super().__init__()
        bound = max(inputs, 1) ** -0.5

        def uniform(rows: int) -> nn.Parameter:
            empty = torch.empty(models, rows, outputs, device=rng.device)
            return nn.Parameter(empty.uniform_(-bound, bound, generator=rng))

        self.weight, self.bias = uniform(inputs), uniform(1)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)

    def by_rows(self, x: Tensor) -> Tensor:
        """The same for (models, inputs, rows), where each feature is contiguous in memory."""
        return torch.baddbmm(self.bias.mT, self.weight.mT, x)


class MLP(nn.Module):
    """Linear layers of the given sizes, with an activation between them."""

    def __init__(
        self,
        models: int,
        sizes: Sequence[int],
        rng: torch.Generator,
        activation: Callable[[Tensor], Tensor] = torch.relu_,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(models, *pair, rng) for pair in pairwise(sizes))
        self.activation = activation

    @property
    def linears(self) -> list[Linear]:
        return [layer for layer in self.layers if isinstance(layer, Linear)]

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self.layers):
            x = layer(self.activation(x) if depth else x)
        return x


def weights(network: nn.Module, models: slice | list[int] = slice(None)) -> dict[str, NDArray[Any]]:
    """A copy of some of the stacked models' weights, for the model store."""
    return {
        name: value[models].cpu().numpy().copy() for name, value in network.state_dict().items()
    }


def restore(network: nn.Module, tensors: Mapping[str, NDArray[Any]]) -> None:
    """Puts back what `weights` gave. Tensors that are not the network's are left alone."""
    network.load_state_dict(
        {name: torch.tensor(tensors[name], device="cpu") for name in network.state_dict()}
    )


class Batches:
    """Draws each model's batches from its own rows."""

    def __init__(self, rows: Sequence[Tensor], rng: torch.Generator) -> None:
        """`rows` has one tensor of row numbers per model; a bootstrap may repeat them."""
        self.rows = nn.utils.rnn.pad_sequence(list(rows), batch_first=True).to(rng.device)
        self.counts = torch.tensor([[len(own)] for own in rows], device=rng.device)
        self.rng = rng

    def draw(self, size: int) -> Tensor:
        """Row numbers, with replacement, as (models, size)."""
        shape = (len(self.rows), size)
        draws = torch.randint(2**62, shape, generator=self.rng, device=self.rng.device)
        return self.rows.gather(1, draws % self.counts)

    def mean(self, values: Tensor) -> Tensor:
        """Each model's mean of `values`, which were computed for `self.rows` and its padding."""
        own = torch.arange(values.shape[1], device=values.device) < self.counts
        return values.where(own, 0).sum(1) / self.counts[:, 0]


class Best:
    """Early stopping: remembers each model's weights from when its loss was lowest."""

    def __init__(self, flat: Tensor) -> None:
        """`flat` is an optimiser's (models, size) view of the weights."""
        self.flat, self.kept = flat, flat.clone()
        self.losses = torch.full_like(flat[:, 0], torch.inf)

    def offer(self, losses: Tensor) -> None:
        better = losses < self.losses
        self.losses = losses.where(better, self.losses)
        self.kept = self.flat.where(better[:, None], self.kept)

    def restore(self) -> None:
        self.flat.copy_(self.kept)
