"""Patients to condition on: read as the trial's columns, checked against its range, completed."""

import numpy as np
import polars as pl

from omoptwin.errors import InputError
from omoptwin.nn.columns import Column, Continuous, design_matrix
from omoptwin.sources.table import numbers, pick

DONORS, PASSES = 20, 3


def read_conditions(rows: pl.DataFrame, columns: list[Column], origin: str) -> pl.DataFrame:
    """These columns of a population, with numbers where the trial has numbers."""
    frame = pick(rows, [column.name for column in columns], origin)
    for column in columns:
        given = frame[column.name]
        if given.dtype.is_float():
            frame = frame.with_columns(given.fill_nan(None))
        if isinstance(column, Continuous):
            try:
                values = numbers(given, origin)
            except InputError as error:
                raise InputError(f"{error} Or leave it out of 'condition_on'.") from None
            frame = frame if given.dtype.is_integer() else frame.with_columns(values)
    return frame


def completed(frame: pl.DataFrame, columns: list[Column], rng: np.random.Generator) -> pl.DataFrame:
    """Fills each gap from a similar patient of the same population, by predictive mean matching.

    The trial's model would pull the gaps towards the trial. It is left those of a column that has
    too few donors.
    """
    gaps = {column.name: frame[column.name].is_null().to_numpy() for column in columns}
    lacking = [c for c in columns if gaps[c.name].any() and (~gaps[c.name]).sum() >= DONORS]
    # The first pass leaves out the columns still to be filled, and later ones see them complete.
    for turn, column in enumerate(lacking * (PASSES if len(lacking) > 1 else 1)):
        absent, unready = gaps[column.name], [column, *lacking[turn:]]
        others = [other for other in columns if other not in unready]
        x = np.column_stack([np.ones(frame.height), design_matrix(others, frame)])
        known, y = x[~absent], column.encode(frame[column.name])[~absent]
        slopes = np.linalg.solve(known.T @ known + np.eye(x.shape[1]), known.T @ y)
        # The jitter spreads patients who are alike over all of their donors.
        predicted = x @ slopes + 1e-6 * rng.random(frame.height)
        donors = np.flatnonzero(~absent)[np.argsort(predicted[~absent])]
        near = np.searchsorted(predicted[donors], predicted[absent])
        source = np.arange(frame.height)
        source[absent] = donors[(near + rng.integers(-3, 3, len(near))).clip(0, len(donors) - 1)]
        frame = frame.with_columns(frame[column.name].gather(source))
    return frame
