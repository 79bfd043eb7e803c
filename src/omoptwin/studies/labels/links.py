"""Patients' neighbours among the graph's nodes, with Jaccard weights."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from omoptwin.arrays import Array

BLOCK = 32
"""Patients at a time. Each has a bit of one word per node, so that the marks stay in the cache."""


class Links(NamedTuple):
    neighbours: Array
    """(patients, k) numbers of nodes."""
    weights: Array

    @classmethod
    def jaccard(cls, neighbours: Array, own: Array) -> "Links":
        """`own` has the nodes' neighbours. With n of k shared, the weight is n / (2k - n)."""
        shared, marks = np.empty(neighbours.shape, np.float32), np.zeros(len(own), np.uint32)
        for start in range(0, len(neighbours), BLOCK):
            block = neighbours[start : start + BLOCK]
            bits = (1 << np.arange(len(block), dtype=np.uint32))[:, None]
            np.bitwise_or.at(marks, block, bits)
            theirs = marks.take(own.take(block, 0))
            shared[start : start + BLOCK] = np.count_nonzero(theirs & bits[:, :, None], 2)
            marks[block] = 0
        return cls(neighbours, shared / (2 * neighbours.shape[1] - shared))

    @classmethod
    def read(cls, table: pl.DataFrame) -> "Links":
        return cls(table["neighbours"].to_numpy(), table["weights"].to_numpy())

    def among(self, rows: Array) -> "Links":
        return Links(self.neighbours[rows], self.weights[rows])

    def matrix(self, nodes: int) -> csr_array:
        starts = np.arange(0, self.weights.size + 1, self.weights.shape[1])
        cells = self.weights.ravel(), self.neighbours.ravel(), starts
        return csr_array(cells, (len(self.weights), nodes), copy=True)

    def symmetric(self) -> csr_array:
        """The nodes' own links as an undirected graph, without the edges of weight zero."""
        directed = self.matrix(len(self.weights))
        edges = (directed + directed.T) / 2
        edges.eliminate_zeros()
        edges.sort_indices()
        return edges.astype(np.float32)

    def mean(self, values: Array, *, weighted: bool = True) -> Array:
        """Of the nodes' values over each patient's neighbours, equally where all weights are 0."""
        weights = self.weights * weighted + np.float32(1e-6)
        shares = Links(self.neighbours, weights / weights.sum(1, keepdims=True))
        return np.asarray(shares.matrix(len(values)) @ values, np.float32)
