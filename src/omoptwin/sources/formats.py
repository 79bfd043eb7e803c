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
    return pl.read_excel(path, infer_schema_length=None)


def _read_sas(path: Path) -> pl.DataFrame:
    import pyreadstat

    read = pyreadstat.read_xport if path.suffix.lower() == ".xpt" else pyreadstat.read_sas7bdat
    try:
        frame: pl.DataFrame = read(str(path), output_format="polars")[0]
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as a SAS data set ({error}).") from None
    return frame
