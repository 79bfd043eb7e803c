"""A trained `treatments` study: the outcome under the given treatments, and with each switched."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
from scipy.special import softmax

from omoptwin.arrays import Array, Tensors
from omoptwin.errors import INPUT, InputError
from omoptwin.learners.stacking import score_stack
from omoptwin.learners.stored import unpack
from omoptwin.nn.store import Model
from omoptwin.sources.table import pick
from omoptwin.studies.patients import Described, ids_of
from omoptwin.studies.treatments.cases import Outcome, seen_both_ways, switched
from omoptwin.studies.treatments.coding import banded, treated, unbanded
from omoptwin.studies.treatments.fitting import score_network
from omoptwin.studies.twin import Request, Twin
from omoptwin.tables import Tables


class Description(Described):
    outcome: Outcome
    treatments: list[str]
    listed: list[str]
    """The treatments of the settings, with those that were too often missing."""
    untreated_values: list[str]
    reference_ranges: dict[str, tuple[float, float]]


def score_outcome(model: Tensors, inputs: Array, *, binary: bool) -> Array:
    return score_stack(model, inputs, partial(score_network, inputs=inputs, binary=binary))


class TreatmentsTwin(Twin):
    OPTIONS = frozenset({"input", "n", "replicates", "drugs", "given"})

    def __init__(self, model: Model, private: Tables) -> None:
        super().__init__(model, private)
        self.about = Description.model_validate(model.description)

    def text_columns(self) -> list[str]:
        return self.about.text_columns()

    def draw(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        raise InputError("A treatments study does not simulate: use predict.")

    def _expected(self, inputs: Array) -> Array:
        outcome = self.about.outcome
        scores = score_outcome(unpack(self.model.tensors, "outcome"), inputs, binary=outcome.binary)
        return outcome.predictions(scores)[:, -1]

    def predict(self, input: pl.DataFrame) -> pl.DataFrame:
        """A patient with an unknown treatment, or an unreadable feature, gets nulls."""
        about, ids = self.about, ids_of(input, self.about.id)
        sources = {unbanded(name): name for name in about.reference_ranges}
        names = {sources.get(column.name, column.name): None for column in about.encoding.columns}
        features = pick(input, list(names), INPUT)
        ranges = {n: ends for n, ends in about.reference_ranges.items() if n in features.columns}
        x, unlike, unreadable = about.encoding.read(banded(features, ranges, INPUT))
        columns = pick(input, about.treatments, INPUT)
        flags = pl.DataFrame([treated(one, about.untreated_values, INPUT) for one in columns])
        given = flags.cast(pl.Float32).to_numpy()
        inputs, unknown = np.c_[x, np.nan_to_num(given)], np.isnan(given).any(1) | unreadable
        prediction = np.where(unknown, np.nan, self._expected(inputs))

        differences = {name: np.full(len(x), np.nan) for name in about.listed}
        for index, name in enumerate(about.treatments):
            if propensity := unpack(self.model.tensors, f"propensity{index}"):
                column, on = x.shape[1] + index, given[:, index] == 1
                chance = softmax(score_stack(propensity, switched(inputs, column, 0)), 1)[:, 1]
                change = self._expected(switched(inputs, column, ~on)) - prediction
                shown = seen_both_ways(chance) & ~unlike
                differences[name] = np.where(shown, np.where(on, -change, change), np.nan)
        scores = {"prediction": prediction} | {f"difference_{n}": d for n, d in differences.items()}
        return pl.DataFrame([*ids, *(pl.Series(*s, nan_to_null=True) for s in scores.items())])
