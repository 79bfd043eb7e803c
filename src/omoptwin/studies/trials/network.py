"""DATGAN's generator (Lederrey et al. 2022): an LSTM cell per node of a graph, stacked."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from omoptwin.nn.stack import Linear
from omoptwin.nn.training import normal
from omoptwin.studies.trials.dag import ancestors


class Node(NamedTuple):
    parents: tuple[int, ...]
    width: int
    """Of the node's value, as its children see it."""
    outputs: int | None
    """Of the node's cell. A node that is always given has none."""


class Sizes(NamedTuple):
    hidden: int
    noise: int
    output: int


State = tuple[Tensor, Tensor, Tensor]
"""A node's message, and its cell's hidden state and memory."""


class Cell(nn.Module):
    def __init__(
        self, models: int, node: Node, distant: int, sizes: Sizes, rng: torch.Generator
    ) -> None:
        super().__init__()
        hidden, parents = sizes.hidden, len(node.parents)
        if not parents:
            self.start = nn.Parameter(torch.zeros(models, 1, hidden, device=rng.device))
        self.merge = nn.ModuleList(
            Linear(models, parents * hidden, hidden, rng) for _ in range(3 * (parents > 1))
        )
        if distant:
            self.attention = nn.Parameter(torch.zeros(models, distant, device=rng.device))
        self.gates = Linear(models, (2 + bool(distant)) * hidden + sizes.noise, 4 * hidden, rng)
        self.middle = Linear(models, hidden, sizes.output, rng)
        self.head = Linear(models, sizes.output, node.outputs or 0, rng)

    def forward(
        self, parents: list[State], distant: list[Tensor], noise: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        if not parents:
            message = self.start.expand(-1, noise.shape[1], -1)
            hidden = memory = torch.zeros_like(message)
        elif len(parents) == 1:
            message, hidden, memory = parents[0]
        else:
            message, hidden, memory = (
                merge(torch.cat(parts, 2))
                for merge, parts in zip(self.merge, zip(*parents, strict=True), strict=True)
            )
        inputs = [message, noise, hidden]
        if distant:
            attended = self.attention.softmax(1)[:, None] @ torch.stack(distant, 1).flatten(2)
            inputs.append(attended.view_as(distant[0]))
        gates = self.gates(torch.cat(inputs, 2))
        keep, write, show, news = gates.sigmoid().chunk(4, 2)
        # 2 sigmoid(x) - 1 is tanh(x / 2), which lets the four gates share one operation.
        memory = keep * memory + write * (2 * news - 1)
        hidden = show * memory.tanh()
        return self.head(self.middle(hidden)), hidden, memory


class Generator(nn.Module):
    def __init__(
        self, models: int, nodes: Sequence[Node], sizes: Sizes, rng: torch.Generator
    ) -> None:
        """Parents come before their children."""
        super().__init__()
        self.models, self.nodes, self.sizes = models, nodes, sizes
        self.ancestors = ancestors([node.parents for node in nodes])
        self.distant = [
            [a for a in above if a not in node.parents]
            for node, above in zip(nodes, self.ancestors, strict=True)
        ]
        self.sources = [
            tuple(a for a in above if not nodes[a].parents) or (index,)
            for index, above in enumerate(self.ancestors)
        ]
        self.idle: set[int] = set()
        """Nodes whose cells are skipped, as neither they nor any descendant's are used."""
        self.cells, self.messages, self.mixers = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for index, (node, sources) in enumerate(zip(nodes, self.sources, strict=True)):
            if node.outputs is not None:
                self.cells[str(index)] = Cell(models, node, len(self.distant[index]), sizes, rng)
            if any(index in other.parents for other in nodes):
                self.messages[str(index)] = Linear(models, node.width, sizes.hidden, rng)
            if len(sources) > 1 and sizes.noise:
                width = len(sources) * sizes.noise
                self.mixers[str(sources)] = Linear(models, width, sizes.noise, rng)

    def forward(
        self, rows: int, emit: Callable[[int, Tensor], Tensor], rng: torch.Generator
    ) -> None:
        """Visits the nodes in order. `emit` turns a node's number and output into its value."""
        states: dict[int, State] = {}
        noises: dict[tuple[int, ...], Tensor] = {}
        zeros = torch.zeros(self.models, rows, self.sizes.hidden, device=rng.device)
        for index, (node, sources) in enumerate(zip(self.nodes, self.sources, strict=True)):
            if sources not in noises:
                if str(sources) in self.mixers:
                    several = torch.cat([noises[source,] for source in sources], 2)
                    noises[sources] = self.mixers[str(sources)](several)
                else:
                    noises[sources] = normal(rng, self.models, rows, self.sizes.noise)
            if index in self.idle:
                emit(index, zeros.new_zeros(self.models, rows, node.outputs or 0))
                continue
            output = hidden = memory = zeros
            if node.outputs is not None:
                parents = [states[parent] for parent in node.parents]
                distant = [states[above][0] for above in self.distant[index]]
                output, hidden, memory = self.cells[str(index)](parents, distant, noises[sources])
            value = emit(index, output)
            if str(index) in self.messages:
                states[index] = self.messages[str(index)](value), hidden, memory
