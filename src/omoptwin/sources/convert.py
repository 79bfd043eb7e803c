"""A CDM column, however it is stored, in its proper type. No value is lost without an error."""

from collections.abc import Mapping

import polars as pl

from omoptwin.errors import InputError
from omoptwin.sources import spelling
from omoptwin.sources.schema import CODED_FLAGS, column_type
from omoptwin.sources.spelling import Ambiguous, Conventions

Where = Mapping[str, pl.Series]
"""For each column, the distinct values to keep, in the column's type."""

_SECONDS_A_DAY = 86_400
_EXPECTED = {
    pl.Int64: "exact 64-bit whole numbers (a spreadsheet or a float column rounds long ids)",
    pl.Float64: "numbers",
    pl.Date: "dates such as 2024-01-31 or 20240131",
    pl.Datetime: "times such as 2024-01-31 13:30:00",
}


def conform(raw: pl.DataFrame, where: Where, origin: str, conventions: Conventions) -> pl.DataFrame:
    """The rows that `where` keeps, typed. Other rows are not parsed."""
    for name, values in where.items():
        column = convert(raw[name], origin, conventions)
        raw = raw.with_columns(column).filter(column.is_in(values.implode()))
    return pl.DataFrame([convert(column, origin, conventions) for column in raw])


def convert(column: pl.Series, origin: str, conventions: Conventions) -> pl.Series:
    wanted = column_type(column.name)
    if column.null_count() == column.len():
        return pl.Series(column.name, dtype=wanted).extend_constant(None, column.len())
    if wanted == pl.String:
        missing = spelling.MISSING if column.name in CODED_FLAGS else [""]
        return spelling.present(as_text(column), missing)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    try:
        if _is_read_as_text(column.dtype, wanted):
            column, typed = _from_text(as_text(column), wanted, conventions)
        else:
            typed = _from_stored(column, wanted)
    except Ambiguous as doubt:
        raise InputError(f"{origin}: column '{column.name}' {doubt}") from None
    if typed.null_count() > column.null_count():
        lost = column.filter(typed.is_null()).drop_nulls()
        raise InputError(
            f"{origin}: column '{column.name}' must hold {_EXPECTED[type(wanted)]}, "
            f"but has values shaped like '{shape_of(lost[0])}'. Correct them, or export again."
        )
    if wanted == pl.Float64 and not typed.is_finite().all():
        return typed.set(~typed.is_finite().fill_null(True), None)
    return typed


def as_text(column: pl.Series) -> pl.Series:
    """Text as it would be written; a code stored as the float 250.0 is `250`."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def exact_integers(column: pl.Series) -> pl.Series:
    """Int64 from floats; null for a fraction, and where the float may be a rounded id."""
    limit = 2.0**24 if column.dtype == pl.Float32 else 2.0**53
    exact = ((column.abs() < limit) & (column == column.floor())).fill_null(False)
    return column.set(~exact, None).cast(pl.Int64)


def shape_of(value: object) -> str:
    """A value with its digits masked, so that a message shows no patient's data."""
    return "".join("9" if letter.isdigit() else letter for letter in str(value)[:24])


def _is_read_as_text(stored: pl.DataType, wanted: pl.DataType) -> bool:
    # Through text, a Float32 1.2 stays 1.2, and a decimal is rounded as in any other source.
    if stored == pl.Float32:
        return wanted == pl.Float64
    return stored.is_decimal() or stored in (pl.String, pl.Categorical, pl.Enum, pl.Binary)


def _from_text(
    text: pl.Series, wanted: pl.DataType, conventions: Conventions
) -> tuple[pl.Series, pl.Series]:
    """The text that is not missing, and its values."""
    if wanted == pl.Int64:
        typed = text.cast(pl.Int64, strict=False)
        if typed.null_count() == text.null_count():
            return text, typed
    text = spelling.present(text, [*spelling.MISSING, "None"])
    if wanted.is_temporal():
        return text, spelling.moments(text, conventions).cast(wanted)
    plain = spelling.plain_numbers(text, conventions)
    return text, spelling.whole_numbers(plain) if wanted == pl.Int64 else plain.cast(wanted)


def _from_stored(column: pl.Series, wanted: pl.DataType) -> pl.Series:
    stored = column.dtype
    if stored.is_numeric() and wanted.is_temporal():
        return _from_numeric_dates(column).cast(wanted)
    if stored.is_float() and wanted == pl.Int64:
        return exact_integers(column)
    if stored.is_numeric():
        return column.cast(wanted, strict=False)
    if stored == pl.Datetime and wanted.is_temporal():
        return column.dt.replace_time_zone(None).cast(wanted)
    if stored == pl.Date and wanted.is_temporal():
        return column.cast(wanted)
    return column.clear(column.len()).cast(pl.String).cast(wanted)


def _from_numeric_dates(column: pl.Series) -> pl.Series:
    """YYYYMMDD, or the seconds since 1970 in which OHDSI's R tools write dates to SQLite."""
    number = pl.first().cast(pl.Int64, strict=False)
    digits = pl.when(number.is_between(10**7, 10**8)).then(number).cast(pl.String)
    # A small number may count days from 1900, 1960 or 1970, and a huge one milliseconds.
    seconds = (number % _SECONDS_A_DAY == 0) | (number.abs() > 10**5)
    if column.name.endswith("_date"):
        seconds = number % _SECONDS_A_DAY == 0
    epoch = pl.when(seconds, number.abs() < 10**10).then(number * 10**6).cast(pl.Datetime("us"))
    written = digits.str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    return column.to_frame().select(pl.coalesce(written, epoch)).to_series()
