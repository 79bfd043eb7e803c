"""The prepared patients as arrays, and what a model keeps of their columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.learners.encoding import Encoding
from omoptwin.nn.columns import Categorical
from omoptwin.studies.patients import Described
from omoptwin.tables import Tables


@dataclass(frozen=True)
class Cases:
    keys: pl.Series
    encoding: Encoding
    x: Array
    in_graph: Array
    """The rest are held out of the graph and of what the generator imitates, to audit it."""
    label: Categorical
    labelled: Array
    """Row numbers."""
    y: Array
    """The classes of those rows."""

    @classmethod
    def of(cls, training: Tables) -> Self:
        encoding, people = Encoding.from_table(training["encoding"]), training["people"]
        labels = training["labels"].to_series()
        label, labelled = Categorical.fit(labels.drop_nulls()), labels.is_not_null().to_numpy()
        x, in_graph = encoding.matrix(training["features"]), people["in_graph"].to_numpy()
        y = label.encode(labels.drop_nulls())
        return cls(people["key"], encoding, x, in_graph, label, np.flatnonzero(labelled), y)


class Description(Described):
    label: Categorical

    def predictions(self, scores: Array) -> pl.DataFrame:
        names = [f"probability_{level}" for level in self.label.levels]
        likeliest = self.label.decode(scores.argmax(1)).alias("prediction")
        return pl.DataFrame([likeliest, *map(pl.Series, names, softmax(scores, 1).T)])
