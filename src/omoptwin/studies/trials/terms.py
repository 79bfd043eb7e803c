"""The functions of the covariates on which the outcome, and the treatment's effect, may depend."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from omoptwin.arrays import Array
from omoptwin.nn.columns import Column, Continuous

WINSORISED = 0.005
SKEWED = 0.98
"""Below this correlation with its normal score, a number enters both ways."""
MULTIPLIED = 10
"""How many of the linear terms also enter as products of two."""
FACTOR = 2.0
"""Factors are capped here, or a product would rest on a few extreme patients."""


class Term(NamedTuple):
    covariates: tuple[str, ...]
    linear: bool
    """Always in the model of the outcome. Other terms, and all modifiers, have to earn it."""
    mass: float
    """How likely it is beforehand to matter, where each covariate has about 1 to share out."""
    values: Array


class Terms(BaseModel):
    """Numbers have variance 1. Indicators step by 2, which gives an even split the same."""

    centres: list[float]
    products: list[tuple[int, int]]
    covariates: list[tuple[str, ...]]
    linear: list[bool]
    mass: list[float]

    @classmethod
    def fit(cls, columns: list[Column], frame: pl.DataFrame) -> Self:
        terms = list(_terms(columns, frame))
        leading = [index for index, term in enumerate(terms) if term.linear and term.mass > 0.3]
        pairs = [
            (a, b)
            for a, b in combinations(leading[:MULTIPLIED], 2)
            if terms[a].covariates != terms[b].covariates
        ]
        share = 0.1 * len(columns) / max(len(pairs), 1)
        return cls(
            centres=[float(np.nanmean(term.values)) for term in terms],
            products=pairs,
            covariates=[term.covariates for term in terms]
            + [terms[a].covariates + terms[b].covariates for a, b in pairs],
            linear=[term.linear for term in terms] + [False] * len(pairs),
            mass=[term.mass for term in terms] + [share] * len(pairs),
        )

    def matrix(self, columns: list[Column], frame: pl.DataFrame) -> Array:
        """(rows, terms). A missing number counts as the average, beside its own indicator."""
        rows = np.empty((len(self.mass), frame.height), np.float32)
        for index, term in enumerate(_terms(columns, frame)):
            rows[index] = term.values - self.centres[index]
            rows[index, np.isnan(rows[index])] = 0
        for index, (a, b) in enumerate(self.products, len(self.centres)):
            rows[index] = rows[a].clip(-FACTOR, FACTOR) * rows[b].clip(-FACTOR, FACTOR)
        return rows.T


def _terms(columns: list[Column], frame: pl.DataFrame) -> Iterator[Term]:
    cuts = np.linspace(0.1, 0.9, 9 if len(columns) <= 30 else 3)
    for column in columns:
        name = (column.name,)
        if isinstance(column, Continuous):
            values = frame[column.name].cast(pl.Float64).to_numpy()
            yield from _number(column, values, cuts)
            absent = np.isnan(values)
        else:
            codes, count = column.encode(frame[column.name]), len(column.levels)
            levels = range(count <= 2, count)
            for code in levels:
                yield Term(name, True, 1 / len(levels), 2.0 * (codes == code))
            absent = codes == count
        if column.missing:
            yield Term(name, True, 0.05, 2.0 * absent)


def _number(column: Continuous, values: Array, cuts: Array) -> Iterator[Term]:
    name, knots = (column.name,), np.array(column.quantiles)
    limits = np.quantile(knots, [WINSORISED, 1 - WINSORISED])
    typical = knots.clip(*limits)
    if not typical.std():
        return
    scores = (values.clip(*limits) - typical.mean()) / typical.std()
    yield Term(name, True, 0.5, scores)
    if np.corrcoef(typical, column.encode(pl.Series(typical)))[0, 1] < SKEWED:
        scores = column.encode(pl.Series(values))
        yield Term(name, True, 0.25, scores)
    yield Term(name, False, 0.05, scores**2 / np.sqrt(2))
    steps = np.unique(np.quantile(knots, cuts))
    for cut in steps:
        yield Term(name, False, 0.45 / len(steps), 2.0 * (values > cut) + 0 * values)
