"""A lasso whose strength follows each weight's own standard error.

Adam divides a gradient by its standard deviation between batches. Pulling a weight towards zero by
`rate * z * sqrt(batch / patients)` after each step therefore holds it there unless its score
statistic, over all training patients, exceeds `z`. A few hundred patients get a sparse and nearly
linear model, many thousands get the whole network, and nothing has to be tuned or held out.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.nn.optim import Adam
from omoptwin.studies.journeys.heads import Chain, Layout
from omoptwin.studies.journeys.network import ClinicalGan
from omoptwin.studies.journeys.packing import Batch, Store

# The values of `z`. The fewer of a group's weights are expected to matter, the higher.
RECURRENT = 1.3
LOCATION = 0.9
SPREAD = 2.5
DROPOUT = 0.9
REASON = 1.3
STATE = 2.5
OWN_PAST = 0.7
SAME_ROW = 0.5
"""These two are factors, for a column's own earlier values and for the row's other columns."""
FADE = 2.0
"""The pull is halved on a weight of this size, so that strong effects are not understated."""
FEWEST_FOR_PROTOCOL = 10
CROWD = 14


def _chain(chain: Chain) -> Tensor:
    """Starts at the columns' own frequencies."""
    layout = chain.layout
    for j, field in enumerate(layout.fields):
        outputs, inputs = layout.span(j)
        bias, share = chain.bias[:, outputs], layout.centre[:, inputs].clamp(1e-3, 1 - 1e-3)
        if field.levels:
            bias[:, : field.levels] = share[:, : field.levels].log()
        else:
            # The log scale; then shifts and log scales that tell the mixture's parts apart.
            bias[:, 1:6, 0] = bias.new_tensor([-0.7, -0.3, 0.3, -0.3, 0.3])
        if field.missing:
            bias[:, -1] = share[:, -1].logit()
    z = torch.full_like(chain.weight[0], LOCATION)
    z[layout.mixtures[1:].flatten()] = SPREAD
    z[:, chain.context :] *= SAME_ROW
    return z


def _least_squares(x: Tensor, y: Tensor, used: Tensor) -> tuple[Tensor, Tensor]:
    """Each model's coefficients, the intercept last, and its mean absolute residual."""
    x, y = functional.pad(x, (0, 1), value=1) * used, y.nan_to_num() * used
    ridge = 0.1 * torch.eye(x.shape[2], device=x.device)
    coefficients = torch.linalg.solve(x.mT @ x + ridge, x.mT @ y)
    residual = ((y - x @ coefficients).abs().sum(1) + 0.5) / (used.sum(1) + 1)
    return coefficients[..., 0], residual


def _scheduled(gan: ClinicalGan, flag: int, past: Tensor, used: Tensor, absent: Tensor) -> None:
    """Starts a missing flag at its rate by visit: protocols take some measures only at some."""
    chain, first = gan.generator.later, gan.final_visit + 1
    steps = slice(first, first + len(gan.visit_steps))
    stage = past[..., steps].sum(2, keepdim=True) == torch.arange(
        1 + len(gan.visit_steps), device=past.device
    )
    visits, gaps = ((stage & rows[..., None]).sum(1) for rows in (used, used & absent))
    usual = (gaps.sum(1, keepdim=True) + 0.5) / (visits.sum(1, keepdim=True) + 1)
    odds = ((gaps + 4 * usual) / (visits + 4)).logit()
    chain.bias[:, flag] = odds[:, :1]
    chain.weight[:, flag, gan.design.width :][:, steps] = odds.diff()


def _persisting(gan: ClinicalGan, batch: Batch) -> Tensor:
    """Starts later visits at a forecast from each column's last value and running mean."""
    chain, layout, width = gan.generator.later, gan.visit, gan.design.width
    z, later = _chain(chain), slice(batch.sizes[0], None)
    past, values = batch.before(gan.encode(batch)["context"]), batch.values[:, later]
    used = batch.mask[:, later, None] & ~values.isnan()
    for j, field in enumerate(layout.fields):
        outputs, inputs = layout.span(j)
        for start in (width, width + layout.inputs[-1]):
            own = slice(start + inputs.start, start + inputs.stop)
            same = torch.arange(field.levels or 1, device=z.device)
            z[outputs, own] *= OWN_PAST
            z[outputs, own][same, same] = 0
            chain.weight[:, outputs, own][:, same, same] = 1.0
        if field.missing:
            _scheduled(gan, outputs.stop - 1, past, batch.mask[:, later], values[..., j].isnan())
        if not field.levels:
            location, sources = outputs.start, [inputs.start, inputs.start + layout.inputs[-1]]
            line, residual = _least_squares(past[..., sources], values[..., [j]], used[..., [j]])
            gain = chain.gain[:, location] = (2.5 * residual).clamp(0.03, 1)
            chain.weight[:, location, [width + source for source in sources]] = line[:, :2] / gain
            chain.bias[:, location] = line[:, 2:]
            chain.bias[:, location + 1] = (0.7 * residual).log()
    return z


@torch.no_grad()
def prime_hazard(gan: ClinicalGan, store: Store, rows: list[Tensor]) -> None:
    """Starts at each ending's rate. A protocol's last visit, which many reach, has its own."""
    kinds, likelihood = len(gan.dropout), gan.design.likelihood
    if likelihood:
        gan.hazard.weight.zero_()
    for model, own in enumerate(rows):
        lengths, endings = store.lengths[model, own], store.endings[model, own]
        complete = lengths == lengths.max()
        complete &= likelihood & (complete.sum() >= FEWEST_FOR_PROTOCOL)
        early, final = (
            endings[mask].bincount(minlength=kinds) + 0.01 for mask in (~complete, complete)
        )
        odds = gan.hazard.bias[model, 0, 1:] = (early / (lengths - 1).sum().clamp(min=1)).log()
        if complete.any():
            jump = (final / 0.1).log() - odds
            gan.hazard.weight[model, gan.design.width + gan.final_visit, 1:] = jump * (final > 1)


@torch.no_grad()
def prime(gan: ClinicalGan, batch: Batch) -> dict[nn.Parameter, Tensor | float]:
    """Sets the heads' first weights from a batch, and gives each shrunken parameter's `z`."""
    z: dict[nn.Parameter, Tensor | float] = {gan.population.weight: _chain(gan.population)}
    if gan.design.likelihood:
        generator = gan.generator
        z[generator.first.weight] = _chain(generator.first)
        z[generator.later.weight] = _persisting(gan, batch)
        hazard = z[gan.hazard.weight] = torch.full_like(gan.hazard.weight[0], REASON)
        hazard[:, 0] = DROPOUT
        hazard[: gan.design.width] = STATE
        for network in (gan.static_encoder, gan.encoder, generator.gru, gan.termination):
            z |= {p: RECURRENT for name, p in network.named_parameters() if "weight" in name}
    return z


def paces(gan: ClinicalGan) -> dict[nn.Parameter, Tensor]:
    """Factors on the heads' learning rates, which slow the weights of a crowd of columns.

    Adam moves every weight by about the rate. Many correlated columns would move together and
    overshoot, and simulated journeys would then spiral outwards.
    """

    def each(layout: Layout) -> Tensor:
        return torch.full_like(layout.centre[0, :, 0], min(1, CROWD / len(layout.fields)))

    static, visit = each(gan.static), each(gan.visit)
    found = {gan.population.weight: static}
    if gan.design.likelihood:
        generator, width = gan.generator, gan.design.width
        state, clock = (
            visit.new_ones(width),
            visit.new_ones(gan.context - 2 * len(visit) - len(static)),
        )
        context = torch.cat([state, visit, visit, clock, static])
        later = torch.cat([context, visit]).repeat(gan.visit.outputs[-1], 1)
        for outputs, inputs in map(gan.visit.span, range(len(gan.visit.fields))):
            later[outputs, width : width + 2 * len(visit)].unflatten(1, (2, -1))[..., inputs] = 1
        found[generator.first.weight] = torch.cat([state, static, visit])
        found |= {generator.later.weight: later, gan.hazard.weight: context[:, None]}
    return found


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
        paces: dict[nn.Parameter, Tensor],
    ) -> None:
        """`noise` is each model's `sqrt(batch / patients)`."""
        super().__init__(parameters, rate, betas, average=average)

        def flat(given: Mapping[nn.Parameter, Tensor | float], usual: float) -> Tensor:
            each = (torch.zeros_like(p[0]) + given.get(p, usual) for p in self.parameters)
            return torch.cat([part.flatten() for part in each])

        self.rate, ratio = self.rate * flat(paces, 1), noise[:, None] * flat(z, 0)
        # Adam's divisor is the root mean square, which includes the gradient's mean.
        self.pull = self.rate * ratio / (1 + ratio**2).sqrt()

    def descend(self, gradients: Iterable[Tensor], pace: float = 1.0) -> None:
        super().descend(gradients, pace)
        pull = pace * self.pull / (1 + self.flat.abs() / FADE)
        self.flat -= self.flat.clamp(-pull, pull)
