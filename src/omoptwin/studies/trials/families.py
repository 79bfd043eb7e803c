"""The distributions that a node can have, for stacked models.

Each takes an `index` (models, rows, rank), through which the node's ancestors act, and a
`baseline` (models, arms, bins).
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

LOOSE = 0.01
"""Just enough to keep the baseline finite in a bin that a fold lacks."""


class Observed(NamedTuple):
    """One node's values, as (1 or models, rows)."""

    code: Tensor
    part: Tensor
    """For a time: how far into its bin. For a continuous outcome: its standardised value."""
    seen: Tensor
    """For a time: 0 if the other clock struck first."""

    def at(self, rows: Tensor) -> "Observed":
        return Observed(*(values[0][rows] for values in self))


def _own(baseline: Tensor, arm: Tensor) -> Tensor:
    if baseline.shape[1] == 1:
        return baseline
    return functional.one_hot(arm, baseline.shape[1]).to(baseline.dtype) @ baseline


def draw(chances: Tensor, uniform: Tensor) -> Tensor:
    """A bin for each row."""
    return (chances.cumsum(-1)[..., :-1] < uniform[..., None]).sum(-1)


class Levels:
    """A softmax over bins, tilted along their features.

    With two bins this is logistic regression. With a number's own value as the one feature, it
    has any mean while keeping the number's range and shape (Rathouz and Gao 2009).
    """

    def __init__(self, features: Tensor, shares: Tensor, stiffness: float = LOOSE) -> None:
        """`stiffness` holds each bin to its share, as that many more patients in it would."""
        self.stiffness = stiffness
        self.features, self.rank = features, features.shape[1]
        self.start, self.shares = shares.log(), shares
        self.information = float((shares @ features**2).mean().nan_to_num(1))

    def logits(self, index: Tensor, baseline: Tensor, arm: Tensor) -> Tensor:
        return index @ self.features.T + _own(baseline, arm)

    def chances(self, index: Tensor, baseline: Tensor, arm: Tensor) -> Tensor:
        return self.logits(index, baseline, arm).softmax(2)

    def log_likelihood(self, index: Tensor, baseline: Tensor, arm: Tensor, y: Observed) -> Tensor:
        code = y.code.expand(len(index), -1)[..., None]
        return self.logits(index, baseline, arm).log_softmax(2).gather(2, code)[..., 0]

    def with_mean(self, mean: Tensor, baseline: Tensor, arm: Tensor) -> Tensor:
        """The index at which the one feature has this mean, or comes closest. For one model."""
        tried = torch.linspace(-9, 9, 721, device=mean.device).sinh()
        means = (tried[:, None] * self.features.T + baseline[0, :, None]).softmax(2) @ self.features
        means = means[..., 0].cummax(1).values
        above = torch.searchsorted(means, mean[..., 0].expand(len(means), -1).contiguous())
        above = above.gather(0, arm).clamp(1, len(tried) - 1)
        low, high = means[arm, above - 1], means[arm, above]
        along = ((mean[..., 0] - low) / (high - low).clamp(min=1e-9)).clamp(0, 1)
        return tried[above - 1].lerp(tried[above], along)[..., None]

    def shown(self, y: Observed) -> Tensor:
        """What the node's children and the critic see."""
        return self.features[y.code]


class Censoring(Levels):
    """When follow-up would end: a bin of its clock, or a last one for beyond it.

    Follow-up mostly reflects the date of entry, which shifts it rather than scaling a hazard.
    """

    def __init__(self, events: Tensor, exposure: Tensor, followed: Tensor) -> None:
        left = functional.pad((-(events / exposure).cumsum(0)).exp(), (1, 0), value=1)
        shares = -functional.pad(left, (0, 1)).diff()
        rank = (shares.cumsum(0) - shares / 2 - 0.5) * 12**0.5
        super().__init__(torch.stack([rank, (rank**2 - 1) * 1.1], 1), shares.clamp(min=1e-9))
        self.information *= float(events.sum())

    def log_likelihood(self, index: Tensor, baseline: Tensor, arm: Tensor, y: Observed) -> Tensor:
        chances, code = self.chances(index, baseline, arm), y.code.expand(len(index), -1)[..., None]
        here = chances.gather(2, code)[..., 0]
        later = chances.flip(2).cumsum(2).flip(2).gather(2, code + 1)[..., 0]
        return (torch.where(y.seen > 0, here, later + (1 - y.part) * here) + 1e-20).log()


class Hazard:
    """Proportional hazards, constant within each bin of a clock."""

    rank, stiffness = 1, LOOSE

    def __init__(self, events: Tensor, exposure: Tensor, followed: Tensor) -> None:
        """Per bin and patient: events, time at risk, and the chance of being followed so long."""
        self.start = (events / exposure).log()
        self.shares, self.followed = events, followed
        self.information = float(events.sum())
        # The critic sees whether an event was observed, and when. The last row is "none".
        when = torch.linspace(-1, 1, len(events), device=events.device)
        self.features = functional.pad(torch.stack([when * 0 + 2, when], 1), (0, 0, 0, 1))

    def chances(self, index: Tensor, baseline: Tensor, arm: Tensor) -> Tensor:
        cumulative = functional.pad(_own(baseline, arm).exp().cumsum(2), (1, 0))
        seen = -(-cumulative * index.exp()).exp().diff(dim=2) * self.followed
        return torch.cat([seen, 1 - seen.sum(2, keepdim=True)], 2)

    def log_likelihood(self, index: Tensor, baseline: Tensor, arm: Tensor, y: Observed) -> Tensor:
        cell = y.code + arm * baseline.shape[2] if baseline.shape[1] > 1 else y.code
        cell, rates = cell.expand(len(index), -1), baseline.exp()
        log_rate, rate, before = (
            table.flatten(1).gather(1, cell) for table in (baseline, rates, rates.cumsum(2) - rates)
        )
        return y.seen * (log_rate + index[..., 0]) - (before + y.part * rate) * index[..., 0].exp()

    def shown(self, y: Observed) -> Tensor:
        return self.features[torch.where(y.seen > 0, y.code, -1)]


class Normal:
    """Least squares, for the mean of a continuous outcome. The value is in `Observed.part`."""

    rank, stiffness = 1, 1.0

    def __init__(self, variance: Tensor) -> None:
        self.start, self.shares = variance.new_zeros(1), variance.new_ones(1)
        self.information = 1 / max(float(variance), 1e-6)

    def log_likelihood(self, index: Tensor, baseline: Tensor, arm: Tensor, y: Observed) -> Tensor:
        return -((y.part - index[..., 0]) ** 2) * self.information / 2


Family = Levels | Hazard


def strike(index: Tensor, baseline: Tensor, arm: Tensor, uniform: Tensor) -> Tensor:
    """The clock's reading, in bins, at which each row's event happens. For one model."""
    rates = _own(baseline, arm).exp().expand(-1, index.shape[1], -1)
    left = -uniform[..., None].log() / index.exp() - (rates.cumsum(2) - rates)
    return (left / rates).clamp(0, 1).sum(2)
