"""One file of a study table, with the types that its format stores and otherwise as text."""

import logging
import re
from pathlib import Path

import polars as pl

from omoptwin.errors import InputError
from omoptwin.sources.convert import as_text
from omoptwin.sources.delimited import Delimited, encoding_of
from omoptwin.sources.files import parquet_errors, scan_parquet
from omoptwin.sources.folder import is_parquet
from omoptwin.sources.header import SAMPLE_ROWS, find_header
from omoptwin.sources.infer import BLANKS
from omoptwin.sources.spelling import MISSING, present

_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|(sum|summe|gesamt|mean|average):?", re.I)


def read_file(path: Path) -> pl.DataFrame:
    suffix = path.suffix.lower()
    if is_parquet(path):
        with parquet_errors(path):
            return scan_parquet(path).collect()
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _only_records(_read_sheet(path), path)
    if suffix in (".xpt", ".sas7bdat"):
        return _read_sas(path)
    file = Delimited(path)
    return _only_records(pl.concat(file.batches(file.columns)), path)


def _only_records(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Refuses a row of units, totals or notes, which would pass for a patient."""
    if frame.height < 3 or frame.width < 2:
        return frame
    label = _cells(frame, -1).drop_nulls().first()
    if _TOTAL.fullmatch(str(label)) and not any(label in as_text(c) for c in frame[:-1]):
        raise InputError(f"{path}: the last row holds totals. Delete it.")
    if _is_words_among_numbers(_cells(frame, 0), frame[1:]):
        raise InputError(
            f"{path}: the first row under the header holds units or labels. Delete it."
        )
    if _is_words_among_numbers(_cells(frame, -1), frame[:-1]):
        raise InputError(f"{path}: the last row holds a note. Delete it.")
    return frame


def _cells(frame: pl.DataFrame, row: int) -> pl.Series:
    cells = ["" if cell is None else str(cell) for cell in frame.row(row)]
    return present(pl.Series(cells), [*MISSING, *BLANKS, "None"])


def _is_words_among_numbers(cells: pl.Series, others: pl.DataFrame) -> bool:
    if _is_number(cells).any() or cells.str.contains(r"^[<>]|^\d+[-/]\d+[-/]\d").any():
        return False
    return any(cell and _holds_numbers(column) for cell, column in zip(cells, others, strict=True))


def _is_number(text: pl.Series) -> pl.Series:
    return text.str.contains(r"^[+-]?[\d., ]*\d([eE][+-]?\d+)?$").fill_null(False)


def _holds_numbers(column: pl.Series) -> bool:
    values = present(as_text(column)).drop_nulls()
    return len(values) > 1 and _is_number(values).all()


def _read_sheet(path: Path) -> pl.DataFrame:
    """The first visible sheet with two columns or more: a cover note has one."""
    import fastexcel

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        book = fastexcel.read_excel(path)
        loaded = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in book.sheet_names
        )
        sheets = {sheet.name: sheet.to_polars() for sheet in loaded if sheet.visible == "visible"}
        chosen = max(sheets, key=lambda name: min(sheets[name].width, 2))
        text = sheets.pop(chosen)
        skipped, names = find_header(_top_rows(text), str(path))
        for name, other in sheets.items():
            if any(set(filter(None, names)) == set(filter(None, row)) for row in _top_rows(other)):
                raise InputError(
                    f"{path}: the sheets '{chosen}' and '{name}' have the same columns. "
                    "Put the study's rows on one sheet, and remove or hide the other."
                )
        if skipped == text.height:
            return pl.DataFrame(schema=dict.fromkeys(filter(None, names), pl.String))
        cells = book.load_sheet(
            chosen, header_row=None, skip_rows=skipped, schema_sample_rows=None
        ).to_polars()
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as a workbook ({reason}).") from None
    # The library drops `None` from among numbers, where it may be a category.
    named = pl.DataFrame(
        {
            name: as_text(typed).fill_null(written) if "None" in written else typed
            for name, typed, written in zip(names, cells, text[skipped:], strict=True)
            if name
        }
    )
    return named.filter(pl.any_horizontal(pl.all().is_not_null()))


def _top_rows(text: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip() for cell in row] for row in text.head(SAMPLE_ROWS).rows()]


def _read_sas(path: Path) -> pl.DataFrame:
    import pyreadstat

    try:
        if path.suffix.lower() == ".sas7bdat":
            return pl.DataFrame(pyreadstat.read_sas7bdat(str(path), output_format="polars")[0])
        # A transport file does not name its encoding. Latin-1 hands over its bytes unchanged.
        frame = pl.DataFrame(
            pyreadstat.read_xport(str(path), encoding="latin1", output_format="polars")[0]
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a SAS data set ({error}).") from None
    texts = (column.drop_nulls().unique() for column in frame if column.dtype == pl.String)
    written = sorted({value for text in texts for value in text if not value.isascii()})
    encoding = encoding_of("\n".join(written).encode("latin1"))
    meant = [value.encode("latin1").decode(encoding) for value in written]
    return frame.with_columns(pl.col(pl.String).replace(written, meant)) if written else frame
