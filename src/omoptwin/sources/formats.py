"""One file of a study table, with the types that its format stores and otherwise as text."""

from pathlib import Path

import polars as pl

from omoptwin.errors import InputError
from omoptwin.sources.files import parquet_errors, scan_parquet
from omoptwin.sources.folder import is_parquet
from omoptwin.sources.header import SAMPLE_ROWS, find_header


def read_file(path: Path) -> pl.DataFrame:
    suffix = path.suffix.lower()
    if is_parquet(path):
        with parquet_errors(path):
            return scan_parquet(path).collect()
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _read_sheet(path)
    if suffix in (".xpt", ".sas7bdat"):
        return _read_sas(path)
    from omoptwin.sources.delimited import Delimited

    file = Delimited(path)
    return pl.concat(file.batches(file.columns))


def _read_sheet(path: Path) -> pl.DataFrame:
    """The first visible sheet with two columns or more: a cover note has one."""
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, n_rows=SAMPLE_ROWS, dtypes="string")
            for name in book.sheet_names
        )
        top = max((s for s in sheets if s.visible == "visible"), key=lambda s: min(s.width, 2))
        rows = top.to_polars().fill_null("").rows()
        skipped, names = find_header(rows, str(path))
        if skipped == len(rows):
            return pl.DataFrame(schema=dict.fromkeys(filter(None, names), pl.String))
        cells = book.load_sheet(
            top.name, header_row=None, skip_rows=skipped, schema_sample_rows=None
        ).to_polars()
    except fastexcel.FastExcelError as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"{path} cannot be read as a workbook ({reason}).") from None
    named = pl.DataFrame({name: column for name, column in zip(names, cells, strict=True) if name})
    return named.filter(pl.any_horizontal(pl.all().is_not_null()))


def _read_sas(path: Path) -> pl.DataFrame:
    import pyreadstat

    read = pyreadstat.read_xport if path.suffix.lower() == ".xpt" else pyreadstat.read_sas7bdat
    try:
        frame: pl.DataFrame = read(str(path), output_format="polars")[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a SAS data set ({error}).") from None
    return frame
