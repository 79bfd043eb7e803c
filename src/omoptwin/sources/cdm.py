"""The OMOP CDM as typed frames, wherever it is kept.

Every run takes a fingerprint first, so polars and the drivers are imported only where needed.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from omoptwin.errors import InputError
from omoptwin.sources import embedded
from omoptwin.sources.folder import Folder
from omoptwin.sources.schema import ALIASES, CDM_TABLES, VOCABULARY_TABLES, column_type
from omoptwin.sources.stored import COUNT, Place, Table, stored_column, stored_columns

if TYPE_CHECKING:
    from collections.abc import Callable

    import polars as pl

    from omoptwin.config.source import Source

Lists = Mapping[str, Iterable[Any]]


@contextmanager
def open_cdm(source: Source) -> Iterator[Cdm]:
    """The source, for reading only."""
    with ExitStack() as stack:
        place: Callable[[str | None], Place]
        if source.path is not None:
            folder = Folder(source.path, "source.path")
            place = lambda schema: folder  # noqa: E731
        elif source.url is None:
            raise ValueError("the demo hospital is read through the URL of its database")
        elif found := embedded.URL.fullmatch(source.url):
            file = stack.enter_context(closing(embedded.DatabaseFile(found[1], found[2] or "")))
            place = cache(partial(embedded.FileSchema, file))
        else:
            from omoptwin.sources.database import Schema
            from omoptwin.sources.server import connect

            place = cache(partial(Schema, stack.enter_context(closing(connect(source.url)))))
        yield Cdm(
            clinical=place(source.cdm_schema),
            vocabulary=place(source.vocabulary_schema or source.cdm_schema),
            results=place(source.results_schema or source.cdm_schema),
            download=Folder(source.vocabulary_path, "source.vocabulary_path", extracts=True)
            if source.vocabulary_path
            else None,
            release_marker=source.release_marker,
        )


class Cdm:
    """Tables and columns are named in lower case. Rows come in no particular order."""

    def __init__(
        self,
        clinical: Place,
        vocabulary: Place,
        results: Place,
        download: Folder | None,
        release_marker: str | None,
    ) -> None:
        self._clinical = clinical
        self._vocabulary = vocabulary
        self._results = results
        self._download = download
        self._release_marker = release_marker
        self._find = cache(self._look_up)

    def tables(self) -> list[str]:
        """The CDM's tables that are there, and the cohort table."""
        names = {
            place: place.names()
            for t in ("person", "concept", "cohort")
            for place in self._places(t)
        }
        known = sorted(CDM_TABLES | {"cohort"})
        return [t for t in known if any(t in names[place] for place in self._places(t))]

    def has(self, table: str) -> bool:
        return self._find(table.lower()) is not None

    def origin(self, table: str) -> str:
        """Where a table was found, for messages."""
        return self._table(table).origin

    def columns(self, table: str) -> set[str]:
        """The columns that can be asked for, under both names where CDM 5.4 renamed one."""
        names = {name.strip().lower() for name in self._table(table).columns()}
        return names | {ALIASES[name] for name in names & ALIASES.keys()}

    def batches(
        self,
        table: str,
        columns: Sequence[str],
        where: Lists | None = None,
        optional: Sequence[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """At least one frame of `columns`, then those of `optional` that are not among them.

        A row is kept if each column in `where` has one of the values listed. An `optional`
        column that the table lacks is null.
        """
        import polars as pl

        stored = self._table(table)
        schema = {name: column_type(name) for name in [*columns, *optional]}
        lists = _typed(where)
        there = stored.columns()
        absent = {name for name in optional if not stored_column(name, there, stored.origin)}
        needed = list(dict.fromkeys([*(name for name in schema if name not in absent), *lists]))
        stored_columns(needed, there, stored.origin)
        nulls = [pl.lit(None, schema[name]).alias(name) for name in absent]
        is_first = True
        if all(map(len, lists.values())):
            for batch in stored.scan(needed or [there[0].lower()], lists):
                if batch.height:
                    is_first = False
                    yield batch.with_columns(nulls).select(list(schema))
        if is_first:
            yield pl.DataFrame(schema=schema)

    def read(
        self,
        table: str,
        columns: Sequence[str],
        where: Lists | None = None,
        optional: Sequence[str] = (),
    ) -> pl.DataFrame:
        """`batches` as one frame."""
        import polars as pl

        return pl.concat(self.batches(table, columns, where, optional), rechunk=True)

    def count(self, table: str, by: str | None = None, where: Lists | None = None) -> pl.DataFrame:
        """The column `count`: one row, or one for each value of `by`, in order."""
        import polars as pl

        stored = self._table(table)
        groups = [by] if by else []
        lists = _typed(where)
        stored_columns([*groups, *lists], stored.columns(), stored.origin)
        parts = [pl.DataFrame(schema={name: column_type(name) for name in [*groups, COUNT]})]
        if all(map(len, lists.values())):
            parts += [part.select(*groups, COUNT) for part in stored.tally(groups, lists)]
        total = pl.sum(COUNT).alias("count")
        counts = pl.concat(parts)
        return counts.group_by(by).agg(total).sort(by) if by else counts.select(total)

    def is_empty(self, table: str) -> bool:
        """Whether the table has no rows, or is not there."""
        stored = self._find(table.lower())
        return stored is None or stored.is_empty()

    def fingerprint(self, tables: Iterable[str]) -> str:
        """Changes whenever the content of one of the tables does, or one appears or goes."""
        marker = self._marker()
        stamps = []
        for name in sorted({table.lower() for table in tables}):
            for place in self._places(name):
                is_marked = marker and name in CDM_TABLES and place is not self._download
                stamps.append((name, marker if is_marked else place.stamp(name)))
        return hashlib.sha256(repr(stamps).encode()).hexdigest()

    def vocabulary_version(self) -> str | None:
        """The release that the vocabulary names, or else the one that `cdm_source` does."""
        version = "vocabulary_version"
        for table, where in (("vocabulary", {"vocabulary_id": ["None"]}), ("cdm_source", {})):
            if not self.is_empty(table) and {version, *where} <= self.columns(table):
                found = self.read(table, [version], where)[version].drop_nulls().unique().sort()
                if len(found):
                    return ", ".join(found)
        return None

    def _marker(self) -> object:
        if self._release_marker is None:
            return None
        name = self._release_marker.lower()
        table = self._clinical.table(name)
        if table is None or table.is_empty():
            raise InputError(
                f"source.release_marker: {self._clinical.origin} has no rows in a table {name}. "
                "Name a table that every load rewrites, or leave the setting out."
            )
        return self._clinical.stamp(name), self._vocabulary.origin

    def _places(self, name: str) -> list[Place]:
        if name in VOCABULARY_TABLES:
            return [self._download, self._vocabulary] if self._download else [self._vocabulary]
        return [self._clinical if name in CDM_TABLES else self._results]

    def _look_up(self, name: str) -> Table | None:
        found = (table for place in self._places(name) if (table := place.table(name)))
        first = next(found, None)
        if (
            first
            and self._download
            and self._download.is_extract(name)
            and (own := next(found, None))
        ):
            from omoptwin.sources.extract import Supplemented

            return first if own.is_empty() else Supplemented(name, own, first)
        return first

    def _table(self, name: str) -> Table:
        name = name.lower()
        if table := self._find(name):
            return table
        places = self._places(name)
        if name in VOCABULARY_TABLES:
            remedy = (
                "Set source.vocabulary_path to an Athena download, or source.vocabulary_schema."
            )
        elif name in CDM_TABLES:
            remedy = "Add it, or check source.path or source.schema."
        else:
            remedy = "Check its name, and source.results_schema."
        near = [n for place in places for n in place.names() if name in n and n not in CDM_TABLES]
        hint = f" If '{min(near, key=len)}' is that table, rename it." if near else ""
        looked = " or ".join(place.origin for place in places)
        raise InputError(f"There is no table {name} in {looked}. {remedy}{hint}")


def _typed(where: Lists | None) -> dict[str, pl.Series]:
    import polars as pl

    lists = {}
    for name, values in (where or {}).items():
        series = values if isinstance(values, pl.Series) else pl.Series(list(values))
        lists[name] = series.cast(column_type(name)).drop_nulls().unique().sort().alias(name)
    return lists
