"""The paper's comparators. Each scores the rows of `query`, given the classes `y` of `rows`.

Those on the graph see every patient's features, and have to be fitted again for a new patient.
"""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.semi_supervised import LabelPropagation, LabelSpreading
from torch.nn import functional

from omoptwin.arrays import Array
from omoptwin.learners.baselines import svm
from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import MLP
from omoptwin.nn.training import generator, uniform
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.models import Population


def whole_graph(population: Population) -> sparse.csr_array:
    """With the held-out patients too, and a loop at each node."""
    nodes, (neighbours, weights) = np.flatnonzero(population.cases.in_graph), population.links
    edges = Links(nodes[neighbours], weights).symmetric()
    return sparse.csr_array(edges + sparse.eye_array(len(weights), dtype=np.float32))


def _diffuse(
    make: Callable[..., LabelPropagation],
    population: Population,
    rows: Array,
    y: Array,
    query: Array,
) -> Array:
    graph, labels = whole_graph(population), np.full(len(population.cases.x), -1)
    labels[rows] = y
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        fitted = make(kernel=lambda *_: graph).fit(labels[:, None], labels)
    return np.asarray(np.log(fitted.label_distributions_[query] + 0.01))


def _gcn(population: Population, rows: Array, y: Array, query: Array) -> Array:
    """Kipf and Welling's: two layers, 16 hidden units, dropout, and 200 full-batch epochs."""
    graph, rng = whole_graph(population), generator(population.run.seed)
    scale = sparse.diags_array(graph.sum(1) ** -0.5)
    graph = sparse.csr_array(scale @ graph @ scale)
    # Only the labelled rows' neighbours bear on the loss.
    near, smoothed = np.unique(graph[rows].indices), graph @ population.cases.x
    edges = graph[rows][:, near].tocoo()
    cells = torch.tensor(np.array(edges.coords)), torch.tensor(edges.data)
    spread = torch.sparse_coo_tensor(*cells, edges.shape, check_invariants=False).coalesce()

    def dropout(hidden: torch.Tensor) -> torch.Tensor:
        return hidden.relu() * 2 * (uniform(rng, *hidden.shape) < 0.5)

    network = MLP(1, [smoothed.shape[1], 16, int(y.max()) + 1], rng, dropout)
    optimiser, x = Adam(network.parameters(), 0.01), torch.tensor(smoothed[None, near])
    for _ in range(20 if population.run.effort == "quick" else 200):
        loss = functional.cross_entropy(spread @ network(x)[0], torch.tensor(y))
        optimiser.step(loss + 2.5e-4 * optimiser.parameters[0].square().sum())
    network.activation = torch.relu
    logits = network(torch.tensor(smoothed[None]))[0].detach().double().numpy()
    return np.asarray(graph[query] @ logits)


def _svm(population: Population, rows: Array, y: Array, query: Array) -> Array:
    return svm(population.cases.x[rows], y, population.cases.x[query], population.run.seed)


COMPARATORS: dict[str, Callable[[Population, Array, Array, Array], Array]] = {
    "svm": _svm,
    "propagation": partial(_diffuse, partial(LabelPropagation, max_iter=200)),
    "spreading": partial(_diffuse, partial(LabelSpreading, alpha=0.8)),
    "gcn": _gcn,
}
