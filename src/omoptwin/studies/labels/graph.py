"""The patients' graph: nearest neighbours, weighted by how many neighbours they share."""

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.config.base import Run
from omoptwin.config.labels import Labels
from omoptwin.studies.labels.cases import Cases
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.neighbours import Index
from omoptwin.tables import Tables


def link(x: Array, in_graph: Array, count: int, seed: int) -> tuple[Index, Links]:
    """Patients outside the graph get neighbours in it, as new patients do, and are nobody's."""
    count = min(count, int(in_graph.sum()) - 1)
    index, found = Index.build(x[in_graph], count + 1, seed), np.empty((len(x), count), np.int32)
    found[in_graph] = own = index.own_neighbours(count)
    found[~in_graph] = index.search(x[~in_graph], count)
    return index, Links.jaccard(found, own)


def graph(settings: Labels, training: Tables, run: Run) -> Tables:
    cases = Cases.of(training)
    index, links = link(cases.x, cases.in_graph, settings.neighbours, run.seed)
    own = links.among(cases.in_graph)
    edges, ids = own.symmetric().tocoo(), cases.keys.filter(cases.in_graph)
    once = edges.row < edges.col
    recall = index.recall(own.neighbours, np.random.default_rng(run.seed))
    ends = {"source": ids.gather(edges.row[once]), "target": ids.gather(edges.col[once])}
    return {
        "graph": pl.DataFrame({**ends, "weight": edges.data[once]}),
        "links": pl.DataFrame(links._asdict()),
        "cells": pl.DataFrame({"centroid": index.centroids}).with_columns(probes=index.probes),
        "search": pl.DataFrame({"recall": [recall]}),
    }
