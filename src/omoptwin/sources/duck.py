"""A DuckDB file, opened read-only and read as Arrow."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from omoptwin.sources.database import Column, Database, Kind, Query, compiled, kind_of
from omoptwin.sources.embedded import duckdb_connection, duckdb_errors

_BATCH_ROWS = 500_000
_SHORT_LIST = 50
_HERE = "table_catalog = current_database() AND table_schema = coalesce($1, current_schema())"


class Duck(Database):
    def __init__(self, path: Path) -> None:
        self.origin = str(path)
        self._path = path
        self._connection = duckdb_connection(path)

    def schemas(self) -> list[str]:
        sql = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = current_database()"
        return [name for (name,) in self._rows(sql)]

    def tables(self, schema: str | None) -> list[str]:
        sql = f"SELECT table_name FROM information_schema.tables WHERE {_HERE}"
        return [name for (name,) in self._rows(sql, schema)]

    def columns(self, schema: str | None, table: str) -> dict[str, Kind]:
        sql = f"""SELECT column_name, data_type FROM information_schema.columns
            WHERE {_HERE} AND table_name = $2 ORDER BY ordinal_position"""
        return {name: kind_of(sql_type) for name, sql_type in self._rows(sql, schema, table)}

    def within(self, column: Column, values: pl.Series) -> Column | None:
        if len(values) <= _SHORT_LIST:
            return None
        element = "'[\"VARCHAR\"]'" if values.dtype == pl.String else "'[\"BIGINT\"]'"
        listed = sa.func.from_json(json.dumps(values.to_list()), sa.literal_column(element))
        return column.in_(sa.select(sa.func.unnest(listed)))

    def fetch(self, query: Query) -> Iterator[pl.DataFrame]:
        with duckdb_errors(self._path), self._connection.cursor() as cursor:
            sql, values = compiled(query)
            for batch in cursor.sql(sql, params=values).to_arrow_reader(_BATCH_ROWS):
                yield pl.DataFrame(batch)

    def close(self) -> None:
        self._connection.close()

    def _rows(self, sql: str, *values: str | None) -> list[Any]:
        with duckdb_errors(self._path):
            return self._connection.execute(sql, values).fetchall()
