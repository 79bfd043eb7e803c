"""Any database that SQLAlchemy has a driver for, read row by row; and SQLite, which is one."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from omoptwin.errors import InputError
from omoptwin.sources.database import Column, Database, Kind, Query, kind_of
from omoptwin.sources.password import scrub

_BATCH_ROWS = 100_000


class Generic(Database):
    def __init__(self, engine: sa.Engine, origin: str) -> None:
        self._engine = engine
        self.origin = origin

    def schemas(self) -> list[str]:
        with self._connect() as connection:
            return sa.inspect(connection).get_schema_names()

    def tables(self, schema: str | None) -> list[str]:
        with self._connect() as connection:
            catalogue = sa.inspect(connection)
            return [*catalogue.get_table_names(schema), *catalogue.get_view_names(schema)]

    def columns(self, schema: str | None, table: str) -> dict[str, Kind]:
        with self._connect() as connection:
            columns = sa.inspect(connection).get_columns(table, schema)
        return {column["name"]: kind_of(type(column["type"]).__name__) for column in columns}

    def fetch(self, query: Query) -> Iterator[pl.DataFrame]:
        with self._connect() as connection:
            result = connection.execution_options(yield_per=_BATCH_ROWS).execute(query)
            for rows in result.partitions():
                columns = zip(result.keys(), zip(*rows, strict=True), strict=True)
                yield pl.DataFrame([_series(name, values) for name, values in columns])

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _connect(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sa.exc.SQLAlchemyError as error:
            reason = scrub(str(getattr(error, "orig", error)), self._engine.url.password)
            raise InputError(f"Cannot read {self.origin}: {reason}") from None


class Sqlite(Generic):
    def __init__(self, path: Path) -> None:
        address = f"{path.resolve().as_uri()}?mode=ro"
        engine = sa.create_engine(
            "sqlite://", creator=lambda: sqlite3.connect(address, uri=True), poolclass=sa.NullPool
        )
        super().__init__(engine, str(path))

    def within(self, column: Column, values: pl.Series) -> Column:
        listed = sa.func.json_each(json.dumps(values.to_list())).table_valued("value")
        return column.in_(sa.select(listed.c.value))


def _series(name: str, values: Sequence[Any]) -> pl.Series:
    """One SQLite column may mix types. Text holds any of them exactly, for `convert` to read."""
    types = set(map(type, values)) - {type(None)}
    if types == {float} or (types == {int, float} and name.endswith(("_date", "_datetime"))):
        return pl.Series(name, values, pl.Float64)
    if types == {int}:
        return pl.Series(name, values, pl.Int128)
    return pl.Series(name, [None if value is None else str(value) for value in values], pl.String)
