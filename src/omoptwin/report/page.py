"""What a study's `report` step is given, and the page that it describes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import polars as pl
from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Figures:
    """The findings after masking. A page is made from these alone, so it cannot show more."""

    frame: pl.DataFrame
    facts: dict[str, str]

    def rows(self, *metrics: str, **equal: str) -> pl.DataFrame:
        """Such as `rows("frechet", model="default")`, in the order in which they were added."""
        return self.frame.filter(pl.col("metric").is_in(metrics), **equal)

    def one(self, metric: str, **equal: str) -> dict[str, Any]:
        """The only such row; its numbers are None where it is absent."""
        rows = self.rows(metric, **equal)
        absent = dict.fromkeys(rows.columns)
        return absent if rows.is_empty() else rows.row(by_predicate=pl.lit(True), named=True)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Widget:
    """An interactive block: the project's own script, which is given `element` and `data`."""

    script: str
    data: dict[str, Any]


Block: TypeAlias = Figure | Table | Widget | str


@dataclass(frozen=True)
class Section:
    title: str
    guide: str
    """How to read it."""
    blocks: Sequence[Block | None]
    """A section whose blocks are all None, for want of rows, is left out."""


@dataclass(frozen=True)
class Page:
    """The verdict, checks, attrition and provenance are added to every page alike."""

    question: str
    answer: str
    """One or two plain sentences, with the interval."""
    sections: Sequence[Section]
    limits: Sequence[str] = field(default_factory=list)
