"""A trained `labels` study: new patients' classes, and generated rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.errors import InputError
from omoptwin.learners.stacking import score_stack
from omoptwin.learners.stored import unpack
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.labels.cases import Description
from omoptwin.studies.labels.fitting import classify
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.rows import generate
from omoptwin.studies.labels.space import Space
from omoptwin.studies.patients import ids_of
from omoptwin.studies.twin import USUAL_N, Request, Twin
from omoptwin.tables import Tables

BATCH = 20_000


class LabelsTwin(Twin):
    OPTIONS = frozenset({"n"})

    def __init__(self, model: Model, private: Tables) -> None:
        super().__init__(model, private)
        self.about = Description.model_validate(model.description)

    def text_columns(self) -> list[str]:
        return self.about.text_columns()

    def _scores(self, inputs: Array) -> Array:
        model, x = unpack(self.model.tensors, "classifier"), inputs[:, : self.about.encoding.width]
        return score_stack(model, x, partial(classify, inputs=inputs))

    def draw(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        """Each row's label is drawn with the classifier's probabilities."""
        total, encoding, rng = request.n or USUAL_N, self.about.encoding, generator(seed)
        stored, dice = unpack(self.model.tensors, "generator"), np.random.default_rng(seed)
        for start in range(0, total, BATCH):
            rows, embedding = generate(stored, encoding, min(BATCH, total - start), rng)
            scores = self._scores(np.c_[encoding.matrix(rows), embedding])
            classes = (scores + dice.gumbel(size=scores.shape)).argmax(1)
            yield rows.with_columns(self.about.label.decode(classes))

    def predict(self, input: pl.DataFrame) -> pl.DataFrame:
        """Each patient is placed among their neighbours in the graph. Nothing is refitted."""
        if not {"nodes", "cells"} <= self.private.keys():
            raise InputError(
                "A labels study predicts from the patients' graph, which is in the study's "
                "`private` folder. That folder is missing: run this where the study was trained."
            )
        from omoptwin.studies.labels.neighbours import Index

        ids, (x, _, unreadable) = ids_of(input, self.about.id), self.about.encoding.read(input)
        nodes, cells = self.private["nodes"], self.private["cells"]
        space, own = Space.read(nodes), nodes["neighbours"].to_numpy()
        index = Index(space.x, cells["centroid"].to_numpy(), cells["probes"][0])
        links = Links.jaccard(index.search(x, own.shape[1]), own)
        scores = self._scores(space.inputs(x, links))
        blank = np.flatnonzero(unreadable)
        return pl.DataFrame(
            [*ids, *(s.scatter(blank, None) for s in self.about.predictions(scores))]
        )
