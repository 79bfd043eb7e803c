"""The hash of a folder's tables. Where it stays the same, nothing below reruns."""

from hashlib import sha256
from pathlib import Path

import polars as pl


def digest(folder: Path, *, ordered: bool) -> str:
    """A hash of the rows and not of the bytes, which vary with threads and batch sizes.

    A database returns rows in any order, so an extract's hash is not `ordered`.
    """
    total = sha256()
    for path in sorted(folder.rglob("*.parquet")):
        rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        schema = rows.collect_schema()
        total.update(f"{path.relative_to(folder)} {schema}".encode())
        if schema:
            row = pl.struct(pl.all())
            rows = rows.with_row_index("row number") if ordered else rows
            summed = rows.select(row.hash().cast(pl.Int128).sum()).collect(engine="streaming")
            total.update(str(summed.item()).encode())
    return total.hexdigest()
