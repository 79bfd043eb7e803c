"""The graph between covariates. The arm is a source, and all of them point to the outcomes."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import combinations

import numpy as np

from omoptwin.arrays import Array

Edge = tuple[str, str]
CLOSEST = 2


def default_graph(
    names: Sequence[str], conditioned: Sequence[str], correlations: Array
) -> tuple[list[str], list[Edge]]:
    """An order and its edges, such that every earlier covariate is an ancestor.

    A node reads all its ancestors, so this graph assumes no independence. Its parents are the
    covariate just before it, and those of the earlier ones with which it correlates most.
    """
    order = sorted(range(len(names)), key=lambda i: names[i] not in conditioned)
    edges = []
    for place, node in enumerate(order[1:], 1):
        earlier = sorted(order[:place], key=lambda i: -abs(correlations[i, node]))
        closest = [i for i in earlier[:CLOSEST] if abs(correlations[i, node]) > 0.1]
        edges += [(names[i], names[node]) for i in sorted({order[place - 1], *closest})]
    return [names[i] for i in order], edges


def given_graph(
    names: Sequence[str], conditioned: Sequence[str], edges: Sequence[Edge]
) -> tuple[list[str], list[Edge]]:
    """The user's edges, with those from a generated to a conditioning covariate reversed."""
    between = [(cause, effect) for cause, effect in edges if cause in names and effect in names]
    graph = TopologicalSorter[str]({name: [] for name in names})
    for cause, effect in between:
        graph.add(effect, cause)
    order = sorted(graph.static_order(), key=lambda name: name not in conditioned)
    forward = {(a, b) if order.index(a) < order.index(b) else (b, a) for a, b in between}
    return order, sorted(forward)


def ancestors(parents: Sequence[Sequence[int]]) -> list[list[int]]:
    """Each node's ancestors, where parents come before their children."""
    found: list[list[int]] = []
    for own in parents:
        found.append(sorted({*own, *(above for parent in own for above in found[parent])}))
    return found


def suggestions(
    parents: Sequence[Sequence[int]], pearson: Array, spearman: Array, threshold: float
) -> list[tuple[int, int]]:
    """Pairs that no path joins although both correlations pass the threshold, strongest first."""
    above, weaker = ancestors(parents), np.minimum(np.abs(pearson), np.abs(spearman))
    apart = [(a, b) for a, b in combinations(range(len(parents)), 2) if a not in above[b]]
    return sorted((pair for pair in apart if weaker[pair] > threshold), key=lambda p: -weaker[p])
