"""The type of a study table's column, from all of its values."""

import polars as pl

from omoptwin.sources import spelling
from omoptwin.sources.convert import as_text, exact_integers
from omoptwin.sources.spelling import Conventions

# Among numbers and dates these mean "missing". Among words they may be categories.
BLANKS = ["-", "--", "---", "\u2013", "\u2014", "na", "Na", "missing", "Missing", "MISSING"]
BLANKS += ["#DIV/0!", "#VALUE!", "#NUM!"]
_MOST_LEVELS = 10


def is_textual(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)


def tidy(text: pl.Series) -> pl.Series:
    """Words that look the same made the same: macOS splits accents, and web pages glue spaces."""
    return text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def infer(column: pl.Series, conventions: Conventions) -> pl.Series:
    """Raises `Ambiguous` for numbers or dates that read in two ways."""
    if is_textual(column) or column.dtype.is_decimal():
        text = spelling.present(as_text(column))
        if text.null_count() == len(text):
            return text
        if spelling.is_plain(text) and (number := _numbers(text)) is not None:
            return number
        distinct = text.drop_nulls().unique()
        typed = _parse(distinct, conventions)
        if typed is None:
            typed = tidy(distinct)
        return text.replace_strict(distinct, typed, default=None, return_dtype=typed.dtype)
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if (whole := exact_integers(column)).null_count() == column.null_count() < len(column):
            return whole
        return column if column.dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
    if column.dtype.is_integer():
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == column.null_count() else as_text(column)
    if column.dtype == pl.Datetime:
        return _days_if_whole(column.dt.replace_time_zone(None).dt.cast_time_unit("us"))
    return column


def _parse(text: pl.Series, conventions: Conventions) -> pl.Series | None:
    """Distinct values as booleans, numbers or dates; None if they are text."""
    lower = text.str.to_lowercase()
    if lower.is_in(["true", "false"]).all():
        return lower == "true"
    # `None` beside 1, 2 and 3 is a level. Beside measurements it is Python's missing value.
    measured = len(text) > _MOST_LEVELS or text.str.contains(r"\d[-.,/]\d").any()
    text = spelling.present(text, BLANKS + ["None"] * bool(measured))
    blanks = text.null_count()
    if blanks == len(text) or not text.str.contains(r"(?i)\d|^[+-]?inf").all():
        return None
    plain = spelling.plain_numbers(text, conventions)
    if plain.null_count() == blanks:
        return _numbers(plain)
    moments = spelling.moments(text, conventions)
    return _days_if_whole(moments) if moments.null_count() == blanks else None


def _numbers(plain: pl.Series) -> pl.Series | None:
    """None for codes with leading zeros, and for ids too long for Int64, which floats merge."""
    if plain.str.contains(r"^0[0-9]").any():
        return None
    floats = plain.cast(pl.Float64)
    if (floats != floats.floor()).any():
        return floats
    if (whole := spelling.whole_numbers(plain)).null_count() == plain.null_count():
        return whole
    return None if plain.str.contains(r"^[+-]?[0-9]+$").all() else floats


def _days_if_whole(moments: pl.Series) -> pl.Series:
    """Excel and pandas have no type for a day, and write one as its midnight."""
    return moments.dt.date() if (moments == moments.dt.truncate("1d")).all() else moments
