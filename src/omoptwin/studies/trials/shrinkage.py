"""Shrinks many candidate terms, few of which matter, by as much as cross-validation asks.

Near its maximum the log likelihood is b'g - g'Ig / 2 in the candidates' coefficients g, so each
fold is summed up by its part of b, and cross-validating costs no further pass over the patients.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

EFFECTS = 4
SWEEPS = 3
DECISIVE = 100
"""Turns a softmax into a choice."""
ODDS = (0.3, 3.0, 10.0)
"""Prior odds that a first candidate matters. Each further one has a third of the odds before."""
SLAB = 0.5
"""The prior standard deviation of a coefficient that matters."""
DENSE = 0.15
"""The same, if instead all linear candidates matter a little."""


class Candidates(NamedTuple):
    information: Tensor
    mass: Tensor
    """Prior chances, which sum to 1."""
    linear: Tensor
    unit: float
    """The size of a coefficient that is as large as the outcome's noise."""


def shrink(
    candidates: Candidates, folds: Tensor, size: Tensor, luck: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Coefficients, and the chance that each candidate matters alone, as (models, candidates).

    Args:
        folds: b, as (models, folds, candidates).
        size: Each model's total weight, as a share of the patients behind the information.
        luck: Gumbel noise (models, EFFECTS, 1 + candidates). With it, each model commits to
            candidates drawn by their chances, so that refits spread over the doubt about which.
    """
    count, total = folds.shape[1], folds.sum(1, keepdim=True)
    b = torch.cat([total, total - folds], 1)
    share = size[:, None, None] * folds.new_tensor([1] + [1 - 1 / count] * count)[:, None]
    fits = [_single_effects(candidates, b, share, odds, luck) for odds in ODDS]
    if candidates.linear.any():
        fits.append((_ridge(candidates, b, share), torch.zeros_like(b)))
    coefficients, chances = (torch.stack(parts) for parts in zip(*fits, strict=True))
    tried = coefficients[:, :, 1:]
    gain = tried * (folds - size[:, None, None] / count * (tried @ candidates.information) / 2)
    # Averaged by held-out likelihood: picking the one best would make the estimate jump.
    trust = gain.sum((2, 3)).softmax(0)[..., None]
    return (trust * coefficients[:, :, 0]).sum(0), (trust * chances[:, :, 0]).sum(0)


def _single_effects(
    candidates: Candidates, b: Tensor, share: Tensor, odds: float, luck: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The sum of single effects of Wang et al. (2020), each of which may also be absent."""
    variance = (SLAB * candidates.unit) ** 2
    precision = share * candidates.information.diagonal() + 1 / variance
    prior = (odds * candidates.mass).log() - (precision * variance).log() / 2
    effects = [torch.zeros_like(b) for _ in range(EFFECTS)]
    total, chances = torch.zeros_like(b), list(effects)
    for sweep in range(SWEEPS * EFFECTS):
        k = sweep % EFFECTS
        total = total - effects[k]
        left = b - share * (total @ candidates.information)
        evidence = functional.pad(prior + left**2 / precision / 2 - k * 1.1, (0, 1))
        if luck is not None:
            evidence[:, 0] = DECISIVE * (evidence[:, 0] + luck[:, k])
        chances[k] = evidence.softmax(2)[..., :-1]
        effects[k] = chances[k] * left / precision
        total = total + effects[k]
    return total, 1 - (1 - torch.stack(chances)).prod(0)


def _ridge(candidates: Candidates, b: Tensor, share: Tensor) -> Tensor:
    linear = candidates.linear
    values, axes = torch.linalg.eigh(candidates.information[linear][:, linear])
    coefficients = torch.zeros_like(b)
    precision = share * values.clamp(min=0) + (DENSE * candidates.unit) ** -2
    coefficients[..., linear] = (b[..., linear] @ axes / precision) @ axes.T
    return coefficients
