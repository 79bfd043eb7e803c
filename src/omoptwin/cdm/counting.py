"""Several rows of an attrition table from one pass over a large frame."""

from itertools import accumulate
from operator import and_

import polars as pl

from omoptwin.attrition import Attrition


def keep_all(flow: Attrition, rows: pl.DataFrame, steps: dict[str, pl.Expr]) -> pl.DataFrame:
    """The rows that meet every condition, with what remains after each step recorded."""
    met = rows.select(**{step: condition.fill_null(False) for step, condition in steps.items()})
    for step, kept in zip(steps, accumulate(met, and_), strict=True):
        flow.remaining(step, int(kept.sum()))
    return rows.filter(kept)


def note_all(flow: Attrition, rows: pl.DataFrame, notes: dict[str, pl.Expr]) -> None:
    """Records how many rows meet each condition."""
    for counted in rows.select(**{step: condition.sum() for step, condition in notes.items()}):
        flow.note(counted.name, counted.item())
