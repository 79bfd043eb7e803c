"""Fits each model to a set of labels. What needs no label is made once, for all such sets."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch

from omoptwin.arrays import Array, Tensors
from omoptwin.config.base import Run
from omoptwin.learners.baselines import TREES, fit_baselines, wide_forest
from omoptwin.learners.crossfit import (
    FOLDS,
    Fit,
    assign_folds,
    cross_fit,
    select,
    training_rows,
)
from omoptwin.learners.relevance import MOST_COLUMNS, relevance
from omoptwin.learners.stacking import combine, score_stack
from omoptwin.nn.training import generator
from omoptwin.studies.labels import recipes
from omoptwin.studies.labels.cases import Cases
from omoptwin.studies.labels.fitting import (
    Ground,
    Networks,
    Recipe,
    classify,
    fit_networks,
    pretrain,
)
from omoptwin.studies.labels.line import line
from omoptwin.studies.labels.links import Links
from omoptwin.studies.labels.space import Space, layout_of

WIDE = 100
"""With fewer columns, the two forests would be much the same."""


class Labelled(NamedTuple):
    rows: Array
    y: Array
    folds: Array


@dataclass(frozen=True)
class Population:
    cases: Cases
    links: Links
    run: Run

    def rng(self) -> torch.Generator:
        return generator(self.run.seed, self.run.device)

    def _space(self, size: int) -> Space:
        in_graph = self.cases.in_graph
        graph = self.links.among(in_graph).symmetric().tocoo()
        edges, steps = (graph.row, graph.col, graph.data), recipes.LINE_STEPS[self.run.effort]
        return Space(self.cases.x[in_graph], line(edges, graph.shape[0], size, steps, self.rng()))

    @cached_property
    def space(self) -> Space:
        return self._space(recipes.LINE_SIZE)

    @cached_property
    def paper_space(self) -> Space:
        return self._space(recipes.paper_line_size(self.cases.encoding.width, self.run.effort))

    def _ground(self, inputs: Array) -> Ground:
        encoding, nodes = self.cases.encoding, np.flatnonzero(self.cases.in_graph)
        return Ground(inputs, encoding.width, nodes, layout_of(encoding, inputs.shape[1]), {})

    @cached_property
    def ground(self) -> Ground:
        ground = self._ground(self.space.inputs(self.cases.x, self.links))
        rows, steps = ground.inputs[ground.unlabelled], recipes.GENERATOR_STEPS[self.run.effort]
        return ground._replace(start=pretrain(rows, ground.layout, steps, self.rng()))

    @cached_property
    def paper_ground(self) -> Ground:
        cases = self.cases
        return self._ground(self.paper_space.paper_inputs(cases.x, self.links, cases.in_graph))

    def labelled(self, chosen: Array | slice = slice(None), folds: int | None = None) -> Labelled:
        """Some of the labelled charts, in folds."""
        rows, y = self.cases.labelled[chosen], self.cases.y[chosen]
        few = len(y) >= recipes.MANY_LABELS or self.run.effort == "quick"
        count = folds or (3 if few else FOLDS)
        return Labelled(
            rows, y, assign_folds(self.cases.keys.gather(rows), y, self.run.seed, count)
        )

    def fit_network(self, recipe: Recipe, known: Labelled) -> tuple[Fit, Networks]:
        ground, (rows, y, folds) = self.ground if recipe.extended else self.paper_ground, known
        networks = fit_networks(recipe, ground, rows, y, training_rows(folds), self.rng())
        return select(networks.paths, classify, ground.inputs[rows], y, folds), networks

    def fit_default(
        self, known: Labelled, *, ablate: bool = False
    ) -> tuple[dict[str, Fit], Networks]:
        """`default` and each of its members; with `ablate`, also `no_adversary`."""
        (rows, y, folds), run = known, self.run
        baselines = fit_baselines(self.cases.x[rows], y, folds, TREES[run.effort], run.seed)
        recipe = recipes.default_recipe(len(y), run.effort)
        network, networks = self.fit_network(recipe, known)
        members = {"network": network, **baselines}
        if self.cases.encoding.width <= MOST_COLUMNS:
            learn = partial(relevance, features=self.cases.encoding.places)
            members["relevance"] = cross_fit(learn, self.cases.x[rows], y, folds)
        if self.cases.encoding.width >= WIDE:
            grow = partial(wide_forest, size=TREES[run.effort], seed=run.seed)
            members["wide_forest"] = cross_fit(grow, self.cases.x[rows], y, folds)
        fits = {"default": combine(members, y, folds)}
        if ablate:
            plain = self.fit_network(recipes.without_adversary(recipe), known)[0]
            fits["no_adversary"] = combine(members | {"network": plain}, y, folds)
        return fits | {name: fit.named(name) for name, fit in members.items()}, networks

    def score(self, model: Tensors, rows: Array) -> Array:
        """By one of the models of `fit_default`."""
        network = partial(classify, inputs=self.ground.inputs[rows])
        return score_stack(model, self.cases.x[rows], network)

    def score_paper(self, known: Labelled, rows: Array) -> Array:
        """By the published model, trained on all of `known` and without validation."""
        recipe, everyone = recipes.paper_recipe(self.run.effort), [np.ones(len(known.y), bool)]
        networks = fit_networks(
            recipe, self.paper_ground, known.rows, known.y, everyone, self.rng()
        )
        return classify(networks.paths[0][-1], self.paper_ground.inputs[rows])
