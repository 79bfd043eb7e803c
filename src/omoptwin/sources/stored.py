"""What the CDM reader needs from any store of tables, and how names are matched."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from omoptwin.errors import InputError
from omoptwin.sources.schema import ALIASES

if TYPE_CHECKING:
    import polars as pl

    from omoptwin.sources.convert import Where

COUNT = "row_count"


class Table(Protocol):
    """Columns are asked for by their CDM names, and come in their CDM types."""

    origin: str

    def columns(self) -> list[str]:
        """The names as they are stored."""

    def is_empty(self) -> bool: ...

    def scan(self, columns: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        """The rows that `where` keeps. `columns` includes those of `where`."""

    def tally(self, by: Sequence[str], where: Where) -> Iterator[pl.DataFrame]:
        """Partial counts in the column `COUNT`, to be summed within the groups of `by`."""


class Place(Protocol):
    """A folder or a schema."""

    origin: str

    def names(self) -> list[str]:
        """Its tables, in lower case."""

    def table(self, name: str) -> Table | None: ...

    def stamp(self, name: str) -> object:
        """Something whose `repr` changes whenever the table does, or appears."""


def match(name: str, stored: Iterable[str], origin: str) -> str | None:
    """The stored spelling of a name, in any letter case."""
    found = sorted(each for each in stored if each.strip().casefold() == name.casefold())
    if len(found) > 1:
        raise InputError(f"{origin}: both '{found[0]}' and '{found[1]}' could be {name}. Keep one.")
    return found[0] if found else None


def stored_column(name: str, stored: Sequence[str], origin: str) -> str | None:
    return match(name, stored, origin) or match(ALIASES.get(name, name), stored, origin)


def stored_columns(names: Iterable[str], stored: Sequence[str], origin: str) -> dict[str, str]:
    """The stored spelling of each column, or an error that names all that are lacking."""
    found = {name: stored_column(name, stored, origin) for name in names}
    if lacking := [name for name, spelled in found.items() if spelled is None]:
        raise InputError(
            f"{origin} has no column {', '.join(lacking)}. Export the table with its standard "
            "CDM column names in the header."
        )
    return {name: spelled for name, spelled in found.items() if spelled is not None}


def file_stamp(path: Path) -> tuple[str, int, int, int]:
    """The change time cannot be set back, so it shows a copy that kept an old modified time."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
