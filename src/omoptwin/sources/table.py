"""A study's own tables: read in whatever form they come, and written back."""

import os
import tempfile
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path

import polars as pl

from omoptwin.errors import InputError, suggest
from omoptwin.sources import spelling
from omoptwin.sources.convert import as_text, shape_of
from omoptwin.sources.folder import is_parquet, parts_of
from omoptwin.sources.formats import read_file
from omoptwin.sources.header import not_a_pattern
from omoptwin.sources.infer import infer, is_textual, tidy
from omoptwin.sources.spelling import Ambiguous, Conventions
from omoptwin.sources.stored import match

_DOUBTFUL = r"^[+-]?\d+,\d{3}$|^\d\d?[-/. ]?([A-Za-z]{3}|\d\d?[-/.])[- ]?\d\d(\d\d)?\b"


def read_table(path: Path, *, text: Collection[str] = ()) -> pl.DataFrame:
    """A file or a folder of parts, each column typed by all its values except those in `text`.

    A column that reads in two ways stays text, and `pick` refuses it if it is ever used.
    """
    parts = parts_of(path)
    frames = [read_file(part) for part in parts if part == path or part.stat().st_size]
    if not frames:
        raise InputError(f"The folder {path} holds no Parquet or CSV file.")
    for frame in frames:
        if odd := set(frame.columns) ^ set(frames[0].columns):
            raise InputError(f"Only some files in {path} have the column '{min(odd)}'.")
    raw = _stack(frames)
    names = tidy(pl.Series(raw.columns, dtype=pl.String)).str.strip_chars()
    if names.is_unique().all():
        raw.columns = list(map(not_a_pattern, names))
    conventions = Conventions(lambda: [raw])
    as_written = {name.strip().casefold() for name in text}

    def typed(column: pl.Series) -> pl.Series:
        if column.name.casefold() in as_written:
            return _as_written(column, path)
        with suppress(Ambiguous):
            return infer(column, conventions)
        return spelling.present(as_text(column))

    return pl.DataFrame([typed(column) for column in raw])


def pick(frame: pl.DataFrame, names: Iterable[str], origin: str) -> pl.DataFrame:
    """The named columns, found in any letter case and renamed to the spelling given."""
    columns = []
    for name in dict.fromkeys(names):
        stored = name if name in frame.columns else match(name.strip(), frame.columns, origin)
        if stored is None:
            raise InputError(f"{origin} has no column '{name}'. {suggest(name, frame.columns)}")
        column = frame[stored].alias(name)
        if column.dtype == pl.String and column.str.contains(_DOUBTFUL).any():
            _inferred(column, origin)
        columns.append(column)
    return pl.DataFrame(columns)


def numbers(column: pl.Series, origin: str) -> pl.Series:
    """Float64, null where missing, or an error that says what is not a number."""
    if is_textual(column):
        column = _inferred(column, origin)
    if column.dtype == pl.String:
        values = spelling.plain_numbers(column, Conventions()).cast(pl.Float64)
    elif column.dtype.is_numeric() or column.dtype == pl.Boolean:
        column = values = column.cast(pl.Float64).fill_nan(None)
    else:
        kind = column.dtype.base_type().__name__.lower()
        raise InputError(f"{origin}: column '{column.name}' must hold numbers, not {kind} values.")
    wrong = column.filter(~values.is_finite().fill_null(False)).drop_nulls()
    if len(wrong):
        shapes = ", ".join(
            f"'{s}'" for s in sorted({shape_of(v) for v in wrong.unique().sort()[:3]})
        )
        raise InputError(
            f"{origin}: column '{column.name}' must hold numbers, but {len(wrong):,} of its values "
            f"are not, such as {shapes} (digits masked). Correct them, or leave them empty."
        )
    return values


def write_table(frames: pl.DataFrame | Iterable[pl.DataFrame], path: Path) -> None:
    """Parquet or CSV, by the suffix. The file appears whole or not at all, for its owner only."""
    if not is_parquet(path) and path.suffix.lower() != ".csv":
        raise InputError(f"Cannot write {path}: the name must end in .parquet or .csv.")
    rest = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
    first = next(rest, pl.DataFrame())
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        handle, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
        try:
            with os.fdopen(handle, "wb") as file:
                if is_parquet(path):
                    import pyarrow.parquet

                    with pyarrow.parquet.ParquetWriter(
                        file, first.to_arrow().schema, compression="zstd"
                    ) as writer:
                        for frame in chain([first], rest):
                            writer.write_table(frame.to_arrow())
                else:
                    _for_csv(first).write_csv(file)
                    for frame in rest:
                        _for_csv(frame.select(first.columns)).write_csv(file, include_header=False)
            Path(name).replace(path)
        finally:
            Path(name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _as_written(column: pl.Series, path: Path) -> pl.Series:
    text = spelling.present(as_text(column), [""])
    too_long = column.dtype.is_float() and (column.fill_nan(None).abs() >= 2.0**53).any()
    if too_long or text.str.contains(r"^-?\d[.,]\d+E\+1\d$").any():
        raise InputError(
            f"{path}: column '{column.name}' holds long ids, and a spreadsheet or a floating-point "
            "type has rounded them. Export them again as text or integers."
        )
    return text


def _inferred(column: pl.Series, origin: str) -> pl.Series:
    try:
        return infer(column, Conventions())
    except Ambiguous as doubt:
        raise InputError(f"{origin}: column '{column.name}' {doubt}") from None


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Where parts disagree on a type they meet as text, which rounds no id."""
    mixed = [n for n in frames[0].columns if len({f[n].dtype for f in frames} - {pl.Null()}) > 1]
    frames = [frame.with_columns(as_text(frame[name]) for name in mixed) for frame in frames]
    return pl.concat(frames, how="diagonal_relaxed", rechunk=True)


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column in frame:
        if isinstance(column.dtype, pl.Array):
            numbered = [f"{column.name}_{i + 1}" for i in range(column.dtype.size)]
            columns += column.arr.to_struct(numbered).struct.unnest().get_columns()
        elif column.dtype == pl.List:
            columns.append(column.cast(pl.List(pl.String)).list.join(";", ignore_nulls=False))
        elif column.dtype == pl.Duration:
            columns.append(column.dt.to_string())
        else:
            columns.append(column)
    names = _inert(pl.Series([column.name for column in columns], dtype=pl.String))
    return pl.DataFrame(
        {n: _inert(c) if is_textual(c) else c for n, c in zip(names, columns, strict=True)}
    )


def _inert(text: pl.Series) -> pl.Series:
    """An apostrophe keeps a spreadsheet from running text. Signed numbers run nothing."""
    text = text.cast(pl.String)
    runs = text.str.contains(r"^(\s*[=+@-].|[\t\r])") & ~text.str.contains(r"^[+-][\d.;e+-]+$")
    return ("'" + text).zip_with(runs.fill_null(False), text).alias(text.name)
