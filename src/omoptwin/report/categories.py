"""A category that few patients have is their value, so even its name is kept out of a report."""

from collections.abc import Iterable

import polars as pl

from omoptwin.nn.columns import Categorical, Column
from omoptwin.report.findings import Findings


def record_categories(
    findings: Findings, columns: Iterable[Column], rows: pl.DataFrame, id: str | None = None
) -> None:
    """Counts each category's people, for masking. Without an `id`, each row is one person."""
    person = rows[id] if id else pl.int_range(rows.height, eager=True)
    for column in columns:
        if isinstance(column, Categorical):
            pairs = pl.DataFrame({"person": person, "code": column.encode(rows[column.name])})
            counts = dict(pairs.unique()["code"].value_counts().rows())
            findings.categories += [
                (column.name, level, counts.get(code, 0))
                for code, level in enumerate(column.levels)
            ]
