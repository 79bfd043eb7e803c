"""Databases that are one file. Their fingerprint needs neither polars nor SQLAlchemy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from omoptwin.errors import InputError
from omoptwin.sources.stored import Table, file_stamp

if TYPE_CHECKING:
    import duckdb

    from omoptwin.sources.database import Database, Schema

URL = re.compile(r"(duckdb|sqlite)(?:\+\w+)?://(?:/([^?]*))?(?:\?.*)?")


class DatabaseFile:
    def __init__(self, dialect: str, path: str) -> None:
        self.path = Path(path if Path(path).exists() else unquote(path)).expanduser()
        self._is_duckdb = dialect == "duckdb"
        if not self.path.is_file():
            raise InputError(
                f"source.url: there is no database file '{path}'. Write {dialect}:///FILE for a "
                f"path from the project's folder, or {dialect}:////FILE for an absolute one."
            )

    @cached_property
    def database(self) -> Database:
        if self._is_duckdb:
            from omoptwin.sources.duck import Duck

            return Duck(self.path)
        from omoptwin.sources.generic import Sqlite

        return Sqlite(self.path)

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    def stamp(self, schema: str | None, name: str) -> object:
        # Reading SQLite touches its log, so only a log's content counts.
        logs = [
            file_stamp(log)[:3]
            for end in (".wal", "-wal")
            if (log := Path(f"{self.path.resolve()}{end}")).exists()
        ]
        views = [self._digest(*view) for view in self._views if view[1].lower() == name]
        return file_stamp(self.path), [log for log in logs if log[1]], schema, views

    @cached_property
    def _views(self) -> list[tuple[str, str]]:
        """A DuckDB view may read other files, which change while the database does not."""
        if not self._is_duckdb:
            return []
        sql = "SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal ORDER BY ALL"
        with duckdb_connection(self.path) as connection:
            return connection.execute(sql).fetchall()

    def _digest(self, schema: str, view: str) -> object:
        name = ".".join('"' + part.replace('"', '""') + '"' for part in (schema, view))
        with duckdb_connection(self.path) as connection, duckdb_errors(self.path):
            sql = f"SELECT count(*), sum(hash(whole_row)) FROM {name} AS whole_row"
            return connection.execute(sql).fetchall()


class FileSchema:
    """A schema of such a file, which is opened only when a table is asked for."""

    def __init__(self, file: DatabaseFile, name: str | None) -> None:
        self._file = file
        self._name = name
        self.origin = f"schema {name} of {file.path}" if name else str(file.path)

    @cached_property
    def _schema(self) -> Schema:
        from omoptwin.sources.database import Schema

        return Schema(self._file.database, self._name)

    def names(self) -> list[str]:
        return self._schema.names()

    def table(self, name: str) -> Table | None:
        return self._schema.table(name)

    def stamp(self, name: str) -> object:
        return self._file.stamp(self._name, name)


def duckdb_connection(path: Path) -> duckdb.DuckDBPyConnection:
    import duckdb

    with duckdb_errors(path):
        connection = duckdb.connect(str(path), read_only=True)
        connection.execute("SET GLOBAL autoinstall_known_extensions = false")
        return connection


@contextmanager
def duckdb_errors(path: Path) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:
        raise InputError(f"DuckDB cannot read {path}: {str(error).splitlines()[0]}") from None
