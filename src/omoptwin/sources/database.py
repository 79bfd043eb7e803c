"""CDM tables in a SQL database: plain SELECTs in SQLAlchemy Core, with bound values."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa

from omoptwin.errors import InputError, suggest
from omoptwin.sources.convert import Where, conform
from omoptwin.sources.spelling import Conventions
from omoptwin.sources.stored import COUNT, match, stored_columns

Kind = Literal["integer", "decimal", "float", "text", "zoned", "other"]
Query = sa.Select[Any]
Column = sa.ColumnElement[Any]

# Oracle allows 1,000 values in a list, and SQL Server 2,100 in a statement.
LIST_LIMIT = 1_000


class Database(ABC):
    """What differs between drivers."""

    origin: str

    @abstractmethod
    def schemas(self) -> list[str]: ...

    @abstractmethod
    def tables(self, schema: str | None) -> list[str]: ...

    @abstractmethod
    def columns(self, schema: str | None, table: str) -> dict[str, Kind]: ...

    @abstractmethod
    def fetch(self, query: Query) -> Iterator[pl.DataFrame]:
        """The result in batches, as the driver types it. Several may be open at once."""

    def close(self) -> None:
        """Most drivers connect for each query and hold nothing."""
        return

    def within(self, column: Column, values: pl.Series) -> Column | None:
        """A condition that takes a list of any length as one bound value, if there is one."""
        return None

    def selected(self, column: Column, kind: Kind, name: str) -> Column:
        return column

    def stamp(self, table: "SqlTable") -> object:
        """Without help from the server, only every row shows every change."""
        rows = self.fetch(sa.select(*table.relation.c))
        sums = ((batch.height, batch.hash_rows().cast(pl.Int128).sum()) for batch in rows)
        return table.kinds, [sum(column) for column in zip(*sums, strict=True)]


class Schema:
    def __init__(self, database: Database, name: str | None) -> None:
        self._database = database
        self._given = name
        self.origin = f"{f'schema {name}' if name else 'the default schema'} of {database.origin}"

    @cached_property
    def _name(self) -> str | None:
        if self._given is None:
            return None
        known = self._database.schemas()
        if self._given in known or "." in self._given:
            return self._given
        if found := match(self._given, known, self._database.origin):
            return found
        raise InputError(
            f"{self._database.origin} has no schema '{self._given}'. {suggest(self._given, known)}"
        )

    @cached_property
    def _tables(self) -> list[str]:
        return self._database.tables(self._name)

    def names(self) -> list[str]:
        return sorted({name.lower() for name in self._tables})

    def table(self, name: str) -> "SqlTable | None":
        stored = match(name, self._tables, self.origin)
        return SqlTable(self._database, self._name, stored) if stored else None

    def stamp(self, name: str) -> object:
        table = self.table(name)
        return table and (self.origin, self._database.stamp(table))


class SqlTable:
    def __init__(self, database: Database, schema: str | None, name: str) -> None:
        self._database = database
        self.origin = f"table {f'{schema}.' if schema else ''}{name} of {database.origin}"
        self.kinds = database.columns(schema, name)
        self.relation = sa.table(name, *map(sa.column, self.kinds), schema=schema)

    def columns(self) -> list[str]:
        return list(self.kinds)

    def is_empty(self) -> bool:
        one: Query = sa.select(sa.literal_column("1").label("one"))
        any_row = one.where(one.select_from(self.relation).exists())
        return not sum(batch.height for batch in self._database.fetch(any_row))

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        conditions, left = self._conditions(where)
        select = sa.select(*self._selected(columns))
        yield from self._run([select.where(*each) for each in conditions], left)

    def tally(self, by: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        conditions, left = self._conditions(where)
        groups = list(dict.fromkeys([*by, *left]))
        select = sa.select(*self._selected(groups), sa.func.count().label(COUNT))
        select = select.select_from(self.relation).group_by(*self._stored(groups).values())
        yield from self._run([select.where(*each) for each in conditions], left)

    def _run(self, queries: list[Query], left: Where) -> Iterator[pl.DataFrame]:
        for query in queries:
            conventions = Conventions(lambda query=query: self._database.fetch(query))  # type: ignore[misc]
            for batch in self._database.fetch(query):
                yield conform(batch, left, self.origin, conventions)

    def _stored(self, names: Sequence[str]) -> dict[str, sa.ColumnClause[Any]]:
        stored = stored_columns(names, self.columns(), self.origin)
        return {name: self.relation.c[column] for name, column in stored.items()}

    def _selected(self, names: Sequence[str]) -> list[Column]:
        return [
            self._database.selected(column, self.kinds[column.name], name).label(name)
            for name, column in self._stored(names).items()
        ]

    def _conditions(self, where: Where) -> tuple[list[list[Column]], Where]:
        """The conditions of each query to run, and the lists that are left to filter here."""
        common: list[Column] = []
        chunks: list[Column] = []
        left = {}
        room = LIST_LIMIT
        stored = self._stored(list(where))
        for name, values in sorted(where.items(), key=lambda item: len(item[1])):
            column = stored[name]
            comparable = ["text"] if values.dtype == pl.String else ["integer", "decimal", "float"]
            # An id stored as text may read `12` or `12.0`; one stored as a float may be rounded.
            if self.kinds[column.name] not in comparable:
                left[name] = values
                continue
            if self.kinds[column.name] != "integer":
                left[name] = values
            if (condition := self._database.within(column, values)) is not None:
                common.append(condition)
            elif len(values) <= room:
                room -= len(values)
                common.append(column.in_(values.to_list()))
            elif not chunks:
                starts = range(0, len(values), LIST_LIMIT)
                chunks = [column.in_(values.slice(i, LIST_LIMIT).to_list()) for i in starts]
            else:
                left[name] = values
        return [[*common, chunk] for chunk in chunks] or [common], left


def kind_of(sql_type: str) -> Kind:
    """The family of a type, from the name that any of the databases gives it."""
    name = sql_type.lower()
    families: dict[Kind, tuple[str, ...]] = {
        "zoned": ("with time zone",),
        "other": ("interval", "point", "["),
        "integer": ("int",),
        "decimal": ("numeric", "decimal", "number"),
        "float": ("real", "double", "float"),
        "text": ("char", "text", "string"),
    }
    return next(
        (kind for kind, words in families.items() if any(w in name for w in words)), "other"
    )


def compiled(query: Query) -> tuple[str, list[Any]]:
    """SQL with `$1` placeholders, which PostgreSQL and DuckDB share, and their values."""
    from sqlalchemy.dialects.postgresql.base import PGDialect

    dialect = PGDialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
    dialect.identifier_preparer._requires_quotes = lambda value: True  # type: ignore[method-assign]
    state = query.compile(dialect=dialect).construct_expanded_state()
    return state.statement, list(state.positional_parameters)
