"""LINE (Tang et al. 2015): a vector for each node, near those of its neighbours.

First order draws linked nodes together, and second order nodes that have the same neighbours.
The objective is LINE's. To be quick, each step takes as many edges as there are nodes, groups of
edges share their negative samples, and Adam takes the place of plain gradient descent.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from omoptwin.arrays import Array
from omoptwin.nn.optim import Adam
from omoptwin.nn.training import progress, require_finite, uniform

NEGATIVES = 5
GROUP, SHARED = 64, 16
RATE = 0.1


def _draw(cumulative: Tensor, rng: torch.Generator, count: int) -> Tensor:
    """Positions, in proportion to the weights that were summed."""
    places = torch.rand(count, generator=rng, device=rng.device, dtype=torch.float64)
    return torch.searchsorted(cumulative, places * cumulative[-1]).clamp_(max=len(cumulative) - 1)


def line(
    edges: tuple[Array, Array, Array], nodes: int, size: int, steps: int, rng: torch.Generator
) -> Array:
    """Both orders side by side, each of `size` and of length 1; zeros for a node without edges.

    `edges` are sources, targets and weights, with each edge in both directions.
    """
    source, target, weight = (torch.tensor(part, device=rng.device) for part in edges)
    degree = torch.bincount(source, weight.double(), nodes)
    # The nodes' vectors of the first and the second order, and their contexts.
    start = (uniform(rng, 1, 3 * nodes, size) - 0.5) / size
    start[0, 2 * nodes :] = 0
    vectors = nn.Parameter(start)
    optimiser, groups = Adam([vectors], RATE), -(-max(nodes, 4096) // GROUP)
    by_weight, by_degree = weight.double().cumsum(0), (degree**0.75).cumsum(0)
    heads, tails = (torch.tensor([[0], [o * nodes]], device=rng.device) for o in (1, 2))
    for step in progress("Embedding the graph", steps if len(weight) else 0, rng, optimiser):
        drawn, noise = _draw(by_weight, rng, groups * GROUP), _draw(by_degree, rng, groups * SHARED)
        rows = [(source[drawn] + heads), (target[drawn] + tails), (noise + tails)]
        u, v, n = (
            vectors.data[0].index_select(0, r.flatten()).view(2 * groups, -1, size) for r in rows
        )
        # The slopes of -log sigmoid(u.v) and of -log sigmoid(-u.n), written out.
        pull = (u * v).sum(2, keepdim=True).sigmoid_() - 1
        push = (u @ n.mT).sigmoid_() * (NEGATIVES / SHARED)
        gradient = torch.zeros_like(vectors)
        for own, slope in zip(rows, (pull * v + push @ n, pull * u, push.mT @ u), strict=True):
            gradient[0].index_add_(0, own.flatten(), slope.view(-1, size))
        optimiser.descend([gradient], 1 - step / steps)
    require_finite(vectors.data, "Embedding the graph")
    orders = functional.normalize(vectors.data[0, : 2 * nodes], dim=1).split(nodes)
    return (torch.cat(orders, 1) * (degree > 0)[:, None]).cpu().numpy()
