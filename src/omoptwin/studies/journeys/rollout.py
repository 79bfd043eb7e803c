"""Runs journeys on to their end."""

from typing import NamedTuple

import torch
from torch import Tensor

from omoptwin.studies.journeys.heads import choose
from omoptwin.studies.journeys.network import ClinicalGan, State
from omoptwin.studies.journeys.packing import take


class Drawn(NamedTuple):
    visits: Tensor
    """(models, journeys, steps, columns). What lies past a journey's length means nothing."""
    lengths: Tensor
    """The number of new visits."""
    endings: Tensor


def select(state: State, index: Tensor) -> State:
    return {name: take(part, index) for name, part in state.items()}


def ending_logits(gan: ClinicalGan, state: State, barred: Tensor | None) -> Tensor:
    """Before the first visit nothing can end. `barred` endings leave their share to the rest."""
    if "context" not in state:
        logits = state["latent"].new_full((*state["latent"].shape[:2], 1 + len(gan.dropout)), -1e4)
        logits[..., 0] = 0
        return logits
    logits = gan.ending_logits(state)
    if barred is not None:
        logits[..., 1:] -= 1e4 * barred
    return logits


def censoring(gan: ClinicalGan, logits: Tensor) -> Tensor:
    """The likeliest ending that is not a drop-out, for a journey that outlasts all in training."""
    return logits[..., 1:].masked_fill(gan.dropout, -torch.inf).argmax(2)


@torch.no_grad()
def roll(
    gan: ClinicalGan, state: State, rng: torch.Generator, barred: Tensor | None = None
) -> Drawn:
    """Before each visit the termination network may end a journey, which then leaves the batch."""
    models, count = state["latent"].shape[:2]
    rows = torch.arange(count, device=rng.device).expand(models, -1)
    going = torch.ones_like(rows, dtype=torch.bool)
    lengths, endings = torch.zeros_like(rows), torch.zeros_like(rows)
    blank = state["latent"].new_zeros(models, count, len(gan.design.visit))
    visits: list[Tensor] = []
    while True:
        logits = ending_logits(gan, state, barred)
        outcome = choose(logits.mT, rng)[:, 0]
        ending = torch.where(outcome > 0, outcome - 1, censoring(gan, logits))
        endings.scatter_(1, rows, ending.where(going, endings.gather(1, rows)))
        going = going & (outcome == 0)
        if not going.any():
            return Drawn(torch.stack(visits or [blank], 2), lengths, endings)
        kept = going.argsort(dim=1, descending=True, stable=True)[:, : int(going.sum(1).max())]
        values, state = gan.advance(select(state, kept), rng)
        rows, going = rows.gather(1, kept), going.gather(1, kept) & gan.within(state)
        lengths.scatter_add_(1, rows, going.long())
        visits.append(blank.scatter(1, rows[..., None].expand_as(values), values))
