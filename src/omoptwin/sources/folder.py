"""Which files of a folder hold which table. Light to import, since every run fingerprints it."""

import re
from collections import defaultdict
from pathlib import Path

from omoptwin.errors import InputError
from omoptwin.sources.schema import CDM_TABLES, VOCABULARY_TABLES
from omoptwin.sources.stored import Table, file_stamp

_FILE = re.compile(
    r"(.+?)(?:\.(?:snappy|zstd|gz))?\.(parquet|pq|parq|csv|tsv|txt|tab)(?:\.gz)?", re.I
)
_PART = re.compile(r"(.+?)[-_. ]*(?:part|chunk)?[-_. ]*(\d+(?:[-_.]\d+|[-_]of[-_]\d+)*)")
_DAY = re.compile(r"(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")


class Folder:
    """With `extracts`, `CONCEPT_ATC.csv` or `2b_concept.csv` stands in for an absent `concept`."""

    def __init__(self, path: Path, setting: str, *, extracts: bool = False) -> None:
        self.origin = f"the folder {path}"
        if not path.is_dir():
            raise InputError(
                f"{setting}: {path} is not a folder. Name the folder that holds the tables."
            )
        self._path = path
        self._extracts = extracts

    def names(self) -> list[str]:
        return sorted(self._entries())

    def table(self, name: str) -> Table | None:
        from omoptwin.sources.files import Files

        parts = self.parts(name)
        return Files(parts, athena=name in VOCABULARY_TABLES) if parts else None

    def stamp(self, name: str) -> object:
        return [file_stamp(part) for part in self.parts(name)]

    def is_extract(self, name: str) -> bool:
        return any(_table_of(entry) != name for entry in self._entries().get(name, []))

    def parts(self, name: str) -> list[Path]:
        entries = self._entries().get(name, [])
        # Exports of two days are two copies of the table, not its halves.
        numbers = [found[2] for entry in entries if (found := _PART.fullmatch(_stem(entry)))]
        are_parts = len(set(numbers)) == len(entries) and not any(map(_DAY.fullmatch, numbers))
        if len(entries) > 1 and not (
            are_parts and len({(_table_of(e), is_parquet(e)) for e in entries}) == 1
        ):
            raise InputError(
                f"In {self.origin}, both {entries[0].name} and {entries[-1].name} could be the "
                f"table {name}. Keep one, or move parts of one table into a folder named {name}."
            )
        return [part for entry in entries for part in parts_of(entry)]

    def _entries(self) -> dict[str, list[Path]]:
        found = defaultdict(list)
        try:
            entries = sorted(self._path.iterdir())
        except OSError as error:
            raise InputError(f"Cannot list {self.origin}: {error.strerror}.") from None
        for entry in entries:
            if not _is_hidden(entry.name) and (_FILE.fullmatch(entry.name) or entry.is_dir()):
                found[_table_of(entry)].append(entry)
        plain = set(found)
        for name in sorted(plain - VOCABULARY_TABLES) if self._extracts else ():
            within = [t for t in VOCABULARY_TABLES if re.search(rf"(^|[-_. ]){t}($|[-_. ])", name)]
            if within and (table := max(within, key=len)) not in plain and name != "concept_cpt4":
                found[table] += found.pop(name)
        return found


def parts_of(path: Path) -> list[Path]:
    """A file, or the data files anywhere under a folder, as Spark and Arrow write them."""
    if not path.is_dir():
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        return [path]
    if (path / "_delta_log").exists() or any(path.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{path} is a Delta or Iceberg table, which keeps deleted rows. "
            "Export it as plain Parquet."
        )
    parts = [
        part
        for entry in sorted(path.iterdir())
        if not _is_hidden(entry.name) and (entry.is_dir() or _FILE.fullmatch(entry.name))
        for part in parts_of(entry)
        if part.name.lower() != "readme.txt"
    ]
    if len(set(map(is_parquet, parts))) > 1:
        raise InputError(f"{path} holds both Parquet and text files. Keep one kind.")
    if len({(part.parent, _stem(part)) for part in parts}) < len(parts):
        raise InputError(
            f"{path} holds the same part in two forms, such as .csv and .gz. Keep one."
        )
    return parts


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq", ".parq")


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "_", "~$"))


def _stem(entry: Path) -> str:
    found = _FILE.fullmatch(entry.name)
    return (found[1] if found else entry.name).lower()


def _table_of(entry: Path) -> str:
    stem = _stem(entry)
    found = _PART.fullmatch(stem)
    # `cohort_2` is a table of its own, but `measurement_2` is a part.
    return found[1] if found and found[1] in CDM_TABLES else stem
