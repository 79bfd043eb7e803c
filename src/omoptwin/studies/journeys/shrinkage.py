"""A lasso whose strength follows each weight's own standard error.

Adam divides a gradient by its standard deviation between batches. Pulling a weight towards zero by
`rate * z * sqrt(batch / patients)` after each step therefore holds it there unless its score
statistic, over all training patients, exceeds `z`. A few hundred patients get a sparse and nearly
linear model, many thousands get the whole network, and nothing has to be tuned or held out.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from omoptwin.nn.optim import Adam
from omoptwin.studies.journeys.heads import Chain
from omoptwin.studies.journeys.network import ClinicalGan

# The values of `z`. The fewer of a group's weights are expected to matter, the higher.
RECURRENT = 1.0
LOCATION = 0.9
SPREAD = 2.5
DROPOUT = 0.7
REASON = 1.3
OWN_PAST = 0.7
SAME_ROW = 0.5
"""These two are factors, for a column's own earlier values and for the row's other columns."""
FADE = 2.0
"""The pull is halved on a weight of this size, so that strong effects are not understated."""


def _chain(chain: Chain, memory: int | None = None) -> Tensor:
    """Starts at the columns' frequencies, and at their own past if `memory` says where it is."""
    layout = chain.layout
    z = torch.full_like(chain.weight[0], LOCATION)
    z[layout.mixtures[1:].flatten()] = SPREAD
    z[:, chain.context :] *= SAME_ROW
    for j, field in enumerate(layout.fields):
        outputs, inputs = (slice(*edges[j : j + 2]) for edges in (layout.outputs, layout.inputs))
        bias, share = chain.bias[:, outputs], layout.centre[:, inputs].clamp(1e-3, 1 - 1e-3)
        if field.levels:
            bias[:, : field.levels] = share[:, : field.levels].log()
        else:
            # The log scale; then shifts and log scales that tell the mixture's parts apart.
            bias[:, 1:6, 0] = bias.new_tensor(
                [-0.7 if memory is None else -1.2, -0.3, 0.3, -0.3, 0.3]
            )
        if field.missing:
            bias[:, -1] = share[:, -1].logit()
        for start in () if memory is None else (memory, memory + layout.inputs[-1]):
            own = slice(start + inputs.start, start + inputs.stop)
            z[outputs, own] *= OWN_PAST
            persists = torch.arange(field.levels or 1, device=z.device)
            z[outputs, own][persists, persists] = 0
            if j:
                chain.weight[:, outputs, own][:, persists, persists] = 1.0 if field.levels else 0.42
    return z


@torch.no_grad()
def prime(gan: ClinicalGan) -> dict[nn.Parameter, Tensor | float]:
    """Sets the heads' first weights, and gives each shrunken parameter's `z`."""
    z: dict[nn.Parameter, Tensor | float] = {gan.population.weight: _chain(gan.population)}
    if gan.design.likelihood:
        width, generator = gan.design.width, gan.generator
        z[generator.first.weight] = _chain(generator.first)
        z[generator.later.weight] = _chain(generator.later, width)
        hazard = z[gan.hazard.weight] = torch.full_like(gan.hazard.weight[0], REASON)
        gan.hazard.weight.zero_()
        hazard[:, 0] = DROPOUT
        for network in (gan.static_encoder, gan.encoder, generator.gru, gan.termination):
            z |= {p: RECURRENT for name, p in network.named_parameters() if "weight" in name}
    return z


class SparseAdam(Adam):
    def __init__(
        self,
        parameters: Iterable[nn.Parameter],
        rate: float,
        betas: tuple[float, float],
        *,
        average: float | None,
        z: dict[nn.Parameter, Tensor | float],
        noise: Tensor,
    ) -> None:
        """`noise` is each model's `sqrt(batch / patients)`."""
        super().__init__(parameters, rate, betas, average=average)
        each = [(torch.zeros_like(p[0]) + z.get(p, 0)).flatten() for p in self.parameters]
        ratio = noise[:, None] * torch.cat(each)
        # Adam's divisor is the root mean square, which includes the gradient's mean.
        self.pull = self.rate * ratio / (1 + ratio**2).sqrt()

    def descend(self, gradients: Iterable[Tensor], pace: float = 1.0) -> None:
        super().descend(gradients, pace)
        pull = pace * self.pull / (1 + self.flat.abs() / FADE)
        self.flat -= self.flat.clamp(-pull, pull)
