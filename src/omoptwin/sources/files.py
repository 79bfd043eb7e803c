"""A CDM table in Parquet or delimited files, streamed one part after another."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from omoptwin.errors import InputError
from omoptwin.sources.convert import Where, conform
from omoptwin.sources.folder import is_parquet
from omoptwin.sources.schema import column_type
from omoptwin.sources.spelling import Conventions
from omoptwin.sources.stored import COUNT, stored_columns

_BATCH_ROWS = 500_000


class Files:
    def __init__(self, parts: list[Path], *, athena: bool) -> None:
        # Spark and Hive leave parts without a byte, and some tools do for an empty table.
        self._parts = [part for part in parts if part.stat().st_size] or parts
        self._athena = athena
        self.origin = str(self._parts[0])

    def columns(self) -> list[str]:
        from omoptwin.sources.delimited import Delimited

        first = self._parts[0]
        if not is_parquet(first):
            return Delimited(first, athena=self._athena).columns
        with parquet_errors(first):
            return scan_parquet(first).collect_schema().names()

    def is_empty(self) -> bool:
        if not self._parts[0].stat().st_size:
            return True
        return not any(batch.height for batch in self.scan([self.columns()[0].lower()], {}))

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        for part in self._parts:
            scan = _scan_parquet if is_parquet(part) else self._scan_text
            yield from scan(part, columns, where)

    def tally(self, by: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        columns = list(dict.fromkeys([*by, *where])) or [self.columns()[0].lower()]
        for batch in self.scan(columns, where):
            yield count_rows(batch, by)

    def _scan_text(
        self, path: Path, columns: Sequence[str], where: Where
    ) -> Iterator[pl.DataFrame]:
        from omoptwin.sources.delimited import Delimited

        file = Delimited(path, athena=self._athena)
        stored = stored_columns(columns, file.columns, str(path))
        spelled = [c for c in file.columns if column_type(c.lower()) not in (pl.String, pl.Int64)]
        conventions = Conventions(lambda: file.batches(spelled or file.columns))
        for batch in file.batches(set(stored.values())):
            raw = pl.DataFrame({name: batch[column] for name, column in stored.items()})
            yield conform(raw, where, str(path), conventions)


def count_rows(frame: pl.DataFrame, by: Sequence[str]) -> pl.DataFrame:
    rows = pl.len().cast(pl.Int64).alias(COUNT)
    return frame.group_by(by).agg(rows) if by else frame.select(rows)


def scan_parquet(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning="=" in path.parent.name)


@contextmanager
def parquet_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, OSError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as Parquet ({reason}). Export it again.") from None


def _scan_parquet(path: Path, columns: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
    with parquet_errors(path):
        rows = scan_parquet(path)
        stored = stored_columns(columns, rows.collect_schema().names(), str(path))
        rows = rows.select(pl.col(column).alias(name) for name, column in stored.items())
        schema = rows.collect_schema()
        left = dict(where)
        for name, values in where.items():
            if schema[name].is_integer() and values.dtype.is_integer():
                fitting = left.pop(name).cast(schema[name], strict=False).drop_nulls()
                rows = rows.filter(pl.col(name).is_in(fitting.implode()))
        conventions = Conventions(rows.collect_batches)
        for batch in rows.collect_batches(chunk_size=_BATCH_ROWS):
            yield conform(batch, left, str(path), conventions)
