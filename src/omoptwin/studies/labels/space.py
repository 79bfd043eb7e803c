"""From a patient's features and neighbours to the classifier's inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.learners.encoding import Encoding
from omoptwin.studies.labels.generator import Layout
from omoptwin.studies.labels.links import Links


@dataclass(frozen=True)
class Space:
    """The graph's nodes. It is patient-level data."""

    x: Array
    embedding: Array

    def table(self, links: Links) -> pl.DataFrame:
        return pl.DataFrame(
            {"x": self.x, "embedding": self.embedding, "neighbours": links.neighbours}
        )

    @classmethod
    def read(cls, table: pl.DataFrame) -> Self:
        return cls(table["x"].to_numpy(), table["embedding"].to_numpy())

    def inputs(self, x: Array, links: Links) -> Array:
        """Ours. Every patient, in the graph or new, gets the mean of the neighbours' vectors."""
        scale = np.float32(self.embedding.shape[1] / 2) ** 0.5
        return np.hstack([x, scale * links.mean(self.embedding - self.embedding.mean(0))])

    def paper_inputs(self, x: Array, links: Links, in_graph: Array | None = None) -> Array:
        """Features fused with the neighbours' and scaled to [-1, 1], and a node's own vector."""
        vectors = links.mean(self.embedding)
        if in_graph is not None:
            linked = self.embedding.any(1)
            vectors[np.flatnonzero(in_graph)[linked]] = self.embedding[linked]
        low, width = self.extent
        return np.hstack([(x + links.mean(self.x, weighted=False) - 2 * low) / width - 1, vectors])

    @property
    def extent(self) -> tuple[Array, Array]:
        """Each feature's lowest value, and the width of its range."""
        return self.x.min(0), np.ptp(self.x, axis=0).clip(1e-3)


def layout_of(encoding: Encoding, size: int) -> Layout:
    """Of `size` inputs: the features, and after them the embedding."""
    groups, optional, missing, start = [], [], np.full(size, -1), 0
    for feature in encoding.features:
        first, start = start + (not feature.codes), start + feature.width
        if first < start:
            groups.append((np.arange(size) >= first) & (np.arange(size) < start))
            optional.append(start - first == 1)
            if not feature.codes:
                missing[first - 1] = first
    members = np.array(groups, np.float32).reshape(-1, size).T
    return Layout(members, np.array(optional, np.float32), missing)
