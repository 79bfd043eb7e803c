"""How many people stand behind a figure, for masking."""

import numpy as np

from omoptwin.arrays import Array


def headcounts(cells: Array, people: Array, size: int) -> Array:
    """How many people have a row in each of `size` cells. A row may be in several."""
    if not len(people):
        return np.zeros(size, np.int64)
    pairs = people.astype(np.int64)[:, None] * size + cells.reshape(len(people), -1)
    return np.bincount(np.unique(pairs) % size, minlength=size)


def people_apart(values: Array, people: Array | None = None) -> int:
    """Those who differ from the commonest value, if some do; or else all who have a value.

    The mean of a dose that is nearly always zero tells of the few who had any.
    """
    known = ~np.isnan(values)
    people = np.flatnonzero(known) if people is None else people[known]
    distinct, counts = np.unique_counts(values[known])
    if len(counts) > 1 and counts.max() > 1:
        people = people[values[known] != distinct[counts.argmax()]]
    return len(np.unique(people))


def people_behind(rows: Array, people: Array | None = None) -> Array:
    """The smallest count that each correlation between the columns reveals."""
    known = ~np.isnan(rows)
    # A column that a few people set apart gives away their values in every other column.
    apart = np.array([people_apart(own, people) for own in rows.T])
    fewest = np.minimum(known.T * 1.0 @ known, np.minimum.outer(apart, apart))
    # With its margins, the correlation of two flags gives away their whole table.
    levels = [np.unique(own[~np.isnan(own)]) for own in rows.T]
    flags = np.array([own if len(own) == 2 else [np.nan] * 2 for own in levels])
    sides = [(rows == side) * 1.0 for side in flags.T]
    for cell in (a.T @ b for a in sides for b in sides):
        fewest = np.where(cell > 0, np.minimum(fewest, cell), fewest)
    return np.asarray(fewest, np.int64)
