"""The `paper` model: winsorised columns, mode-specific normalisation, and sampling."""

import warnings
from typing import Annotated, Self

import numpy as np
import polars as pl
import torch
from pydantic import BaseModel, Field
from scipy.special import softmax

from omoptwin.arrays import Array
from omoptwin.nn.columns import Categorical, Column, Continuous
from omoptwin.nn.stack import restore, weights
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.trials.adversarial import (
    Layout,
    PaperRecipe,
    generate,
    generator_of,
    train_adversarially,
)
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.encoding import tensor
from omoptwin.studies.trials.network import Sizes

WINSORISED = 0.025
MOST_MODES = 10


class Modes(BaseModel):
    """A category as one-hot, or a number as its place in each mode of a Gaussian mixture."""

    column: Annotated[Column, Field(discriminator="type")]
    limits: tuple[float, float] = (0, 0)
    mixture: list[tuple[float, float, float]] = []
    """Each mode's weight, mean and standard deviation."""

    @classmethod
    def fit(cls, column: Column, values: pl.Series, tail: float, rows: int) -> Self:
        if isinstance(column, Categorical):
            return cls(column=column)
        # Imported here, so that a run without `compare` does not pay for it.
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import BayesianGaussianMixture

        known = values.drop_nulls().cast(pl.Float64).to_numpy()
        low, high = np.quantile(known, [tail, 1 - tail], method="nearest")
        x = np.random.default_rng(0).permutation(known.clip(low, high))[:rows, None]
        centre, spread = x.mean(), x.std() or 1.0
        x, count, used = (x - centre) / spread, 0, min(MOST_MODES, len(np.unique(x)))
        while used != count:
            count = used
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fit = BayesianGaussianMixture(
                    n_components=count, weight_concentration_prior=1e-3, random_state=0
                ).fit(x)
            used = int((fit.weights_[np.unique(fit.predict(x))] > 0.01).sum())
        means, spreads = centre + spread * fit.means_, spread * fit.covariances_**0.5
        mixture = list(zip(fit.weights_, means.ravel(), spreads.ravel(), strict=True))
        return cls(column=column, limits=(low, high), mixture=mixture)

    @property
    def chances(self) -> int:
        if isinstance(self.column, Categorical):
            return self.column.size
        return len(self.mixture) + self.column.missing

    def encode(self, values: pl.Series) -> Array:
        if isinstance(self.column, Categorical):
            return np.asarray(self.column.encode(values)[:, None] == np.arange(self.chances), float)
        weight, mean, spread = np.array(self.mixture).T
        x = values.cast(pl.Float64).to_numpy().clip(*self.limits)[:, None]
        scores = (x - mean) / spread
        chances = softmax(np.log(weight / spread) - scores**2 / 2, axis=1)
        absent = [np.isnan(x)] * self.column.missing
        encoded: Array = np.hstack([chances, *absent, (scores / 2).clip(-0.99, 0.99)])
        return np.nan_to_num(encoded)

    def decode(self, encoded: Array, rng: np.random.Generator) -> pl.Series:
        passed = encoded[:, : self.chances - 1].cumsum(1) < rng.random((len(encoded), 1))
        codes = passed.sum(1)
        if isinstance(self.column, Categorical):
            return self.column.decode(codes)
        _, mean, spread = np.array(self.mixture).T
        each = np.c_[mean + 2 * spread * encoded[:, self.chances :], np.full(len(codes), np.nan)]
        values = each[np.arange(len(codes)), codes].round(self.column.decimals).clip(*self.limits)
        return pl.Series(self.column.name, values, nan_to_null=True)


class Published(BaseModel):
    design: Design
    nodes: list[Modes]
    """The covariates, the arm, and the outcome's columns."""
    given: list[str]
    sizes: Sizes

    def layouts(self) -> list[Layout]:
        parents, count = self.design.parents(), len(self.design.covariates)
        parents += [(), *[tuple(range(count + 1))] * (len(self.nodes) - count - 1)]
        return [
            Layout(node.chances, len(node.mixture), own, node.column.name in self.given)
            for node, own in zip(self.nodes, parents, strict=True)
        ]


def fit_paper(
    design: Design,
    columns: list[Column],
    frame: pl.DataFrame,
    given: list[str],
    recipe: PaperRecipe,
    rng: torch.Generator,
) -> Model:
    """A model that always takes the `given` covariates, and cannot generate them."""
    last: list[Column] = [Categorical.fit(frame[design.arm])]
    last.append((Categorical if design.flags else Continuous).fit(frame[design.outcome]))
    last += [Continuous.fit(frame[design.time])] if design.time else []
    nodes = [
        Modes.fit(column, frame[column.name], WINSORISED * (column in columns), recipe.mixture_rows)
        for column in columns + last
    ]
    published = Published(design=design, nodes=nodes, given=given, sizes=recipe.sizes)
    encoded = [tensor(node.encode(frame[node.column.name]), rng.device) for node in nodes]
    network = train_adversarially(published.layouts(), encoded, recipe, rng)
    return Model("trials", published.model_dump(mode="json"), weights(network))


class PaperSimulator:
    allocation = [1.0]  # noqa: RUF012
    """The published generator draws the arm itself."""

    def __init__(self, model: Model) -> None:
        self.published = Published.model_validate(model.description)
        self.layouts = self.published.layouts()
        self.network = generator_of(self.layouts, self.published.sizes, generator(0))
        restore(self.network.requires_grad_(False), model.tensors)

    def draw(self, given: pl.DataFrame, arm: Array, rng: np.random.Generator) -> pl.DataFrame:
        nodes, noise = self.published.nodes, generator(int(rng.integers(2**32)))
        encoded = {
            index: tensor(node.encode(given[node.column.name]), noise.device)[None]
            for index, node in enumerate(nodes)
            if self.layouts[index].given
        }
        values = generate(self.network, self.layouts, encoded, len(arm), noise)
        twins = pl.DataFrame(
            node.decode(value[0].double().numpy(), rng)
            for node, value in zip(nodes, values, strict=True)
        )
        return twins.with_columns(given.get_columns()).select(self.published.design.layout)
