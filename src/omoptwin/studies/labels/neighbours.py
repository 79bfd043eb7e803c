"""Nearest neighbours by Euclidean distance, through an inverted file of k-means cells.

A patient is compared only with the members of the nearest cells, as many as a sample shows to be
needed. All patients who visit a cell are compared at once, by a matrix product, which is several
times faster than faiss's own scan of one patient at a time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import faiss
import numpy as np

from omoptwin.arrays import Array

EXACT = 5000
"""Up to this many patients there is one cell."""
CELL = 256
WANTED_RECALL = 0.975
MOST_PROBES = 160
SAMPLE = 1000
QUERIES, PAIRS = 1 << 16, 1 << 23
"""How many patients, and how many distances, are held at once."""


def _nearest(queries: Array, points: Array, count: int) -> Array:
    return np.asarray(faiss.knn(queries, points, count)[1])


def _members(cells: Array, count: int) -> list[Array]:
    """For each cell, the rows of `cells` that name it."""
    order = cells.argsort(axis=None, kind="stable") // cells.shape[1]
    return np.split(order, np.bincount(cells.ravel(), minlength=count).cumsum()[:-1])


@dataclass(frozen=True)
class Index:
    points: Array
    centroids: Array
    probes: int

    @classmethod
    def build(cls, points: Array, count: int, seed: int) -> Self:
        """For finding `count` neighbours."""
        if len(points) <= EXACT:
            return cls(points, points.mean(0, keepdims=True), 1)
        cells = len(points) // CELL
        options = {"niter": 6, "max_points_per_centroid": 40, "seed": seed % 2**31}
        kmeans = faiss.Kmeans(points.shape[1], cells, **options)
        kmeans.train(points)
        centroids = np.asarray(kmeans.centroids)
        sample = points[np.random.default_rng(seed).choice(len(points), SAMPLE, replace=False)]
        homes = _nearest(points[_nearest(sample, points, count).ravel()], centroids, 1)
        ranks = faiss.pairwise_distances(sample, centroids).argsort(1).argsort(1)
        needed = np.quantile(np.take_along_axis(ranks, homes.reshape(SAMPLE, -1), 1), WANTED_RECALL)
        return cls(points, centroids, min(int(needed) + 2, MOST_PROBES, cells))

    @cached_property
    def _cells(self) -> list[Array]:
        return _members(_nearest(self.points, self.centroids, 1), len(self.centroids))

    def _search(self, queries: Array, count: int) -> Array:
        best = faiss.ResultHeap(len(queries), count)
        visitors = _members(_nearest(queries, self.centroids, self.probes), len(self.centroids))
        for members, guests in zip(self._cells, visitors, strict=True):
            if pairs := len(members) * len(guests):
                for rows in np.array_split(guests, min(1 + pairs // PAIRS, len(guests))):
                    distances = faiss.pairwise_distances(queries[rows], self.points[members])
                    best.add_result_subset(rows, distances, members)
        best.finalize()
        if (short := (best.I < 0).any(1)).any():
            best.I[short] = _nearest(queries[short], self.points, count)
        return np.asarray(best.I)

    def search(self, queries: Array, count: int) -> Array:
        """The rows of `points` that are nearest to each query, the nearest first."""
        found = np.empty((len(queries), count), np.int32)
        # Patients of one cell visit the same cells, so they go together.
        order = _nearest(queries, self.centroids, 1)[:, 0].argsort(kind="stable")
        for start in range(0, len(order), QUERIES):
            rows = order[start : start + QUERIES]
            found[rows] = self._search(queries[rows], count)
        return found

    def own_neighbours(self, count: int) -> Array:
        """Each point's neighbours, without itself."""
        found = self.search(self.points, count + 1)
        dropped = found == np.arange(len(found))[:, None]
        # Among many equal points, the search may not have returned the point itself.
        dropped[:, -1] |= ~dropped.any(1)
        return np.asarray(found[~dropped].reshape(-1, count))

    def recall(self, own: Array, rng: np.random.Generator) -> float:
        """The share of `own_neighbours` that are as near as the true ones, in a sample."""
        rows = rng.permutation(len(own))[:SAMPLE]
        true = _nearest(self.points[rows], self.points, own.shape[1] + 1)[:, -1:]

        def distances(others: Array) -> Array:
            return np.stack(
                [((self.points[c] - self.points[rows]) ** 2).sum(1) for c in others.T], 1
            )

        return float((distances(own[rows]) <= distances(true) + 1e-4).mean())
