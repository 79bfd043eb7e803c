"""The attrition table: every exclusion and every guess, counted.

A *flow* is one thing being counted (measurements, series, patients). Its `remaining` rows
give what is left after each step. Its `note` rows count guesses and conversions, which remove
nothing. The table is published, so a step's wording holds no count and no patient's value.
"""

from collections.abc import Iterable

import polars as pl

SCHEMA = pl.Schema({"flow": pl.String, "step": pl.String, "kind": pl.String, "count": pl.Int64})


class Attrition:
    """Records one flow."""

    def __init__(self, flow: str) -> None:
        self.flow = flow
        self._rows: list[tuple[str, str, str, int]] = []

    def remaining(self, step: str, count: int) -> None:
        self._rows.append((self.flow, step, "remaining", count))

    def note(self, step: str, count: int) -> None:
        self._rows.append((self.flow, step, "note", count))

    def keep(self, frame: pl.DataFrame, step: str, condition: pl.Expr) -> pl.DataFrame:
        """The rows that meet `condition`, recorded as what remains after `step`."""
        kept = frame.filter(condition)
        self.remaining(step, kept.height)
        return kept

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self._rows, schema=SCHEMA, orient="row")


def combine(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One table from several; the same step from different buckets of people is summed."""
    stacked = pl.concat([pl.DataFrame(schema=SCHEMA), *tables])
    return stacked.group_by("flow", "step", "kind", maintain_order=True).agg(pl.sum("count"))
