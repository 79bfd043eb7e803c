"""The default generator: each node has a likelihood, and its children see what was drawn.

A node's index is a direct, linear path from all its ancestors, plus what its LSTM cell adds.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.studies.trials.families import Family, Observed
from omoptwin.studies.trials.network import Generator, Node, Sizes


class Direct(nn.Module):
    coefficients: Tensor
    baseline: Tensor
    gate: Tensor
    """How much of the cell's output counts."""

    def __init__(self, models: int, inputs: int, family: Family) -> None:
        super().__init__()
        self.register_buffer("coefficients", family.start.new_zeros(models, inputs, family.rank))
        self.register_buffer("baseline", family.start.repeat(models, 1, 1))
        self.register_buffer("gate", family.start.new_ones(models, 1, 1))


class Cascade(nn.Module):
    def __init__(
        self,
        models: int,
        parents: Sequence[tuple[int, ...]],
        families: Sequence[Family],
        arms: int,
        hidden: int,
        rng: torch.Generator,
    ) -> None:
        """`parents` are the covariates'. The further families are the outcome and censoring."""
        super().__init__()
        self.families, self.covariates, self.arms = families, len(parents), arms
        everything = [tuple(range(len(parents)))] * (len(families) - len(parents))
        nodes = [
            Node(own, family.rank, family.rank)
            for own, family in zip([*parents, *everything], families, strict=True)
        ]
        # Drawing each node from its distribution is all the noise that is needed.
        self.generator = Generator(models, nodes, Sizes(hidden, 0, hidden), rng)
        for name, parameter in self.generator.named_parameters():
            if ".head." in name:
                nn.init.zeros_(parameter)
        self.paths = [
            Direct(models, 1 + (arms - 1) * (i >= len(parents)) + sum(widths), families[i])
            for i, above in enumerate(self.generator.ancestors)
            for widths in [[families[a].rank for a in above]]
        ]
        self.direct = nn.ModuleList(self.paths)

    def prune(self) -> None:
        """Stops running the cells that validation has switched off."""
        used = [node for node, path in enumerate(self.paths) if path.gate.any()]
        needed = {*used, *(above for node in used for above in self.generator.ancestors[node])}
        self.generator.idle = set(range(len(self.paths))) - needed

    def inputs(self, node: int, values: Sequence[Tensor], arm: Tensor) -> Tensor:
        """What a node's direct path reads. Only the outcome and censoring see the arm."""
        parts = [torch.ones(*arm.shape, 1, device=arm.device)]
        if node >= self.covariates:
            parts.append(functional.one_hot(arm, self.arms)[..., 1:] - 1 / self.arms)
        return torch.cat([*parts, *(values[a] for a in self.generator.ancestors[node])], 2)

    def walk(
        self, arm: Tensor, choose: Callable[[int, Tensor], Tensor], rng: torch.Generator
    ) -> list[Tensor]:
        """`choose` turns a node's number and index into its value. Returns what each cell adds."""
        values: list[Tensor] = []
        added: list[Tensor] = []

        def emit(node: int, output: Tensor) -> Tensor:
            path = self.paths[node]
            added.append(path.gate * output)
            index = torch.baddbmm(added[-1], self.inputs(node, values, arm), path.coefficients)
            values.append(choose(node, index))
            return values[-1]

        self.generator(arm.shape[1], emit, rng)
        return added

    def added(self, values: Sequence[Tensor], rng: torch.Generator) -> list[Tensor]:
        """What each cell adds for rows whose covariates are known."""
        added: list[Tensor] = []

        def emit(node: int, output: Tensor) -> Tensor:
            added.append(self.paths[node].gate * output)
            known = values[min(node, self.covariates - 1)]
            return known.expand(len(output), -1, -1)

        self.generator(values[0].shape[1], emit, rng)
        return added

    def log_likelihood(
        self, observed: Sequence[Observed], arm: Tensor, rng: torch.Generator
    ) -> Tensor:
        """Each model's mean over the rows, summed over the nodes."""
        parts = []

        def choose(node: int, index: Tensor) -> Tensor:
            family, y = self.families[node], observed[node]
            parts.append(family.log_likelihood(index, self.paths[node].baseline, arm, y))
            return family.shown(y)

        self.walk(arm, choose, rng)
        return torch.stack(parts).sum(0).mean(1)
