"""The outcome node's last layer: prognosis, the arms' effects, and what modifies them.

The arms' main effects are never shrunk. Bends in the prognosis and modifiers of the effect are
made orthogonal to them, and then shrunk, so that shrinking cannot eat into the main effect.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from omoptwin.nn.training import uniform
from omoptwin.studies.trials.families import Family, Hazard, Levels, Normal, Observed
from omoptwin.studies.trials.regression import Regression
from omoptwin.studies.trials.shrinkage import EFFECTS, Candidates, shrink

FOLDS = 5
PROGNOSTIC_SCALE = 1.2
REACH = 3.0
"""A step moves no patient's index further than this: beyond, the quadratic is no guide."""
CELLS = 4_000_000
"""Refits are fitted in groups of about this many rows times bins, to bound the memory."""


class Layer(NamedTuple):
    coefficients: Tensor
    """(models, arms, 1 + terms), the first being the arm's own."""
    baseline: Tensor
    modifies: Tensor
    """(models, terms): the chance that each term modifies an effect."""


class _Block(NamedTuple):
    """Candidates: some terms, times some contrasts between the arms."""

    terms: Tensor
    contrasts: Tensor
    columns: Tensor
    """Without their projection on the regression's own columns."""
    projection: Tensor
    mass: Tensor
    linear: Tensor


class OutcomeModel:
    def __init__(
        self,
        family: Family | Normal,
        y: Observed,
        arm: Tensor,
        terms: Tensor,
        linear: Tensor,
        mass: Tensor,
        offset: Tensor,
        rng: torch.Generator,
    ) -> None:
        """Fits all patients. `offset` (1, rows, 1) is what the node's LSTM cell adds."""
        self.terms, self.linear, self.arm = terms, linear, arm
        indicators = functional.one_hot(arm[0]).float()
        self.arms, shares = indicators.shape[1], indicators.mean(0)
        self.own = (torch.eye(self.arms, device=rng.device) - shares)[:, 1:]
        x = torch.cat([terms.new_ones(len(terms), 1), self.own[arm[0]], terms[:, linear]], 1)
        scales = x.new_full((x.shape[1], 1), PROGNOSTIC_SCALE)
        scales[: self.arms] = 20
        self.regression = Regression(family, x, y, scales, arm, self.arms)
        order = torch.randperm(len(x), generator=rng, device=rng.device)
        self.folds = [(order % FOLDS == fold).nonzero()[:, 0] for fold in range(FOLDS)]

        ones = x.new_ones(1, len(x))
        self.parameters = self.regression.fit(ones, offset)
        variance = self._variance(self.parameters, offset)
        # With several active arms, a modifier may also act on all of them alike.
        alike = [self.own.sum(1, keepdim=True)] * (self.arms > 2)
        wanted = [
            (~linear, x.new_ones(self.arms, 1)),
            (torch.ones_like(linear), torch.cat([self.own, *alike], 1)),
        ]
        self.blocks = [self._block(*pair, mass, variance) for pair in wanted]
        self.shrunk = [x.new_zeros(1, block.columns.shape[1]) for block in self.blocks]
        for _ in range(4):
            added = offset + self._added(self.shrunk)
            if isinstance(family, Normal):
                fit = self.regression.log_likelihood(self.parameters, added)
                family.information = min(family.information / float(-2 * fit.mean()), 1e6)
            variance = self._variance(self.parameters, added)
            unit = 1.0 if isinstance(family, Hazard) else float(variance.mean()) ** -0.5
            self.candidates = [
                Candidates(b.columns.T * variance @ b.columns, b.mass, b.linear, unit)
                for b in self.blocks
            ]
            self.parameters, self.shrunk, chances = self._round(
                ones, offset, self.parameters, self.shrunk
            )
        self.layer = self._layer(self.parameters, self.shrunk, chances)

    def index(self) -> Tensor:
        """Of each patient in their own arm, without the offset, as (rows,)."""
        own = self.layer.coefficients[0, self.arm[0]]
        return own[:, 0] + (own[:, 1:] * self.terms).sum(1)

    def refit(self, weights: Tensor, offset: Tensor, rng: torch.Generator | None = None) -> Layer:
        """The whole fit again, shrinkage and its cross-validation too, for each row of weights.

        With `rng`, each refit draws its modifiers instead of averaging over them.
        """
        family = self.regression.family
        cells = weights.shape[1] * (len(family.start) if isinstance(family, Levels) else 4)
        step, layers = max(CELLS // cells, 1), []
        for part, added in zip(
            weights.split(step), offset.expand(len(weights), -1, -1).split(step), strict=True
        ):
            parameters = self.parameters.expand(len(part), -1)
            shrunk = [values.expand(len(part), -1) for values in self.shrunk]
            parameters = self.regression.fit(part, added + self._added(shrunk), parameters, 8)
            shape = len(part), EFFECTS, 1 + shrunk[1].shape[1]
            luck = -(-uniform(rng, *shape).clamp(min=1e-12).log()).log() if rng else None
            for _ in range(2):
                parameters, shrunk, chances = self._round(part, added, parameters, shrunk, luck)
            layers.append(self._layer(parameters, shrunk, chances))
        return Layer(*(torch.cat(parts) for parts in zip(*layers, strict=True)))

    def _block(self, chosen: Tensor, contrasts: Tensor, mass: Tensor, variance: Tensor) -> _Block:
        x, count = self.regression.x.double(), contrasts.shape[1]
        raw = (contrasts[self.arm[0]][:, :, None] * self.terms[:, None, chosen]).flatten(1)
        weighted = x.T * variance
        ridge = torch.diag(self.regression.scales[:, 0] ** -2)
        projection = torch.linalg.solve(weighted @ x + ridge, weighted @ raw.double()).float()
        columns = raw - self.regression.x @ projection
        shares = mass[chosen].repeat(count)
        linear = self.linear[chosen].repeat(count)
        return _Block(chosen, contrasts, columns, projection, shares / shares.sum(), linear)

    def _added(self, shrunk: list[Tensor]) -> Tensor:
        parts = [g @ block.columns.T for g, block in zip(shrunk, self.blocks, strict=True)]
        return (parts[0] + parts[1])[..., None]

    def _residuals(self, parameters: Tensor, offset: Tensor, *, again: bool = False) -> Tensor:
        """The slope of each row's log likelihood in its index."""
        fit = self.regression.log_likelihood(parameters, offset).sum()
        return torch.autograd.grad(fit, offset, create_graph=again)[0][..., 0]

    def _variance(self, parameters: Tensor, offset: Tensor) -> Tensor:
        offset = offset.detach().requires_grad_()
        slopes = self._residuals(parameters, offset, again=True)
        return -torch.autograd.grad(slopes.sum(), offset)[0][0, :, 0]

    def _round(
        self,
        weights: Tensor,
        offset: Tensor,
        parameters: Tensor,
        shrunk: list[Tensor],
        luck: Tensor | None = None,
    ) -> tuple[Tensor, list[Tensor], Tensor]:
        """A Newton step with shrinkage for each block in turn, and then the regression."""
        shrunk, size = list(shrunk), weights.mean(1)
        for k, (block, candidates) in enumerate(zip(self.blocks, self.candidates, strict=True)):
            added = (offset + self._added(shrunk)).requires_grad_()
            residuals = weights * self._residuals(parameters, added)
            scores = torch.stack([residuals[:, own] @ block.columns[own] for own in self.folds], 1)
            present = size[:, None] * shrunk[k] @ candidates.information / FOLDS
            wanted, chances = shrink(
                candidates, scores + present[:, None], size, luck if k else None
            )
            moved = ((wanted - shrunk[k]) @ block.columns.T).abs().amax(1, keepdim=True)
            shrunk[k] = shrunk[k].lerp(wanted, (REACH * candidates.unit / moved).clamp(max=1))
        parameters = self.regression.fit(weights, offset + self._added(shrunk), parameters, 30)
        return parameters, shrunk, chances

    def _layer(self, parameters: Tensor, shrunk: list[Tensor], chances: Tensor) -> Layer:
        coefficients, baseline = self.regression.unpack(parameters)
        main, models = coefficients[..., 0], len(parameters)
        slopes = main.new_zeros(models, self.arms, self.terms.shape[1])
        for values, block in zip(shrunk, self.blocks, strict=True):
            main = main - values @ block.projection.T
            shape = models, block.contrasts.shape[1], int(block.terms.sum())
            slopes[..., block.terms] += block.contrasts @ values.reshape(shape)
        slopes[..., self.linear] += main[:, None, self.arms :]
        own = main[:, :1] + main[:, 1 : self.arms] @ self.own.T
        modifies = chances.reshape(shape).sum(1)
        return Layer(torch.cat([own[..., None], slopes], 2), baseline, modifies)
