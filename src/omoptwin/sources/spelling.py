"""Numbers and dates as people and programs write them.

Each function gives null for text that it cannot read, and the caller decides what that means.
Where a column reads in two ways, such as 01/02/2024 or 1,234, the rest of its file decides.
"""

from collections.abc import Callable, Iterable
from datetime import date
from functools import cached_property

import polars as pl

# Case matters: `Na` is sodium, and `None` is often a category.
MISSING = ["", "?", ".", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NaT", "NULL", "null", "Null"]
MISSING += ["#N/A", "#NA", "#NULL!", "<NA>", r"\N", "(null)", "N.A.", "n.a.", "0000-00-00"]

_PADDING = " \t\r\n\0\u00a0\u202f\u3000\u200b\ufeff"
_GAP = "[ \u00a0\u202f'\u2019]"
_MOMENT = (
    r"(?i)^(?<day>.+?)(?:(?:T|,?\s+|:)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d)"
    r"(?:[.,](?<fraction>\d+))?)?\s*(?<half>[AP]M)?\s*(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$"
)
_MONTH = "([a-z]{3})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
# What a day looks like; its parts, joined by hyphens; and their format.
_DAYS = [
    (r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$", "%Y-%m-%d"),
    (r"^(\d{4})(\d\d)(\d\d)$", "%Y-%m-%d"),
    (rf"^(\d\d?)[-/. ]*{_MONTH}[-/., ]*(\d{{4}})$", "%d-%b-%Y"),
    (rf"^{_MONTH}[-. ]+(\d\d?)[-, ]+(\d{{4}})$", "%b-%d-%Y"),
    (r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})$", "{order}-%Y"),
    (rf"^(\d\d?)[- ]?{_MONTH}[- ]?(\d\d)$", "%d-%b-%y"),
    (r"^(\d\d?)[/.](\d\d?)[/.](\d\d)$", "{order}-%y"),
]

Reader = Callable[[pl.Series], dict[str, pl.Series]]


class Ambiguous(Exception):
    """Text reads in two ways. The message continues "column NAME ..."."""


class Conventions:
    """What a file's unambiguous columns show of its writer's habits. Looked up only on demand."""

    def __init__(self, batches: Callable[[], Iterable[pl.DataFrame]] = list) -> None:
        self._batches = batches

    @cached_property
    def decimal_mark(self) -> str | None:
        return self._shown(_number_readings)

    @cached_property
    def day_order(self) -> str | None:
        return self._shown(_moment_readings)

    def _shown(self, reader: Reader) -> str | None:
        for batch in self._batches():
            columns = [present(c.unique()) for c in batch if c.dtype == pl.String]
            fits = [_complete(reader(column), column) for column in columns]
            if shown := {habit for fit in fits if len(fit) == 1 for habit in fit}:
                return shown.pop() if len(shown) == 1 else None
        return None


def present(text: pl.Series, missing: list[str] = MISSING) -> pl.Series:
    """Trimmed text, null where it says that the value is missing."""
    text = text.str.strip_chars(_PADDING)
    return text.set(text.is_in(missing).fill_null(False), None)


def is_plain(text: pl.Series) -> bool:
    """Whether these are numbers as a program writes them, with no point that may group digits."""
    if not text.str.contains(r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$").all():
        return False
    points = text.str.contains(".", literal=True).sum()
    return not 0 < points == text.str.contains(r"^-?[1-9][0-9]{0,2}\.[0-9]{3}$").sum()


def plain_numbers(text: pl.Series, conventions: Conventions) -> pl.Series:
    """Numbers rewritten without grouping and with a decimal point; still text, so still exact."""
    if is_plain(text):
        return text
    readings = _number_readings(text)
    fits = _complete(readings, text)
    if len(fits) == 2 and not fits["."].equals(fits[","]):
        if conventions.decimal_mark is None and text.str.contains(",", literal=True).any():
            raise Ambiguous(
                "has numbers like 1,234, where the comma may mark decimals or thousands. "
                "Save them with a decimal point and no grouping."
            )
        return fits[conventions.decimal_mark or "."]
    return min(readings.values(), key=pl.Series.null_count)


def whole_numbers(plain: pl.Series) -> pl.Series:
    """Int64 from `12`, `12.0` and R's `1e+05`, but not from an id cut to `1.23457E+18`."""
    exact = plain.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
    if exact.null_count() == plain.null_count():
        return exact
    short = plain.cast(pl.Float64, strict=False)
    safe = ((short.abs() < 1e11) & (short == short.floor())).fill_null(False)
    return exact.fill_null(short.set(~safe, None).cast(pl.Int64))


def moments(text: pl.Series, conventions: Conventions) -> pl.Series:
    """Datetimes by the clock as written: a zone is ignored, so that no date moves."""
    for length, layout in ((10, "%Y-%m-%d"), (19, "%Y-%m-%d %H:%M:%S")):
        if (text.str.len_bytes() == length).all():
            iso = text.str.to_datetime(layout, time_unit="us", strict=False)
            if iso.null_count() == text.null_count():
                return iso
    distinct = text.drop_nulls().unique()
    readings = _moment_readings(distinct)
    fits = _complete(readings, distinct)
    best = min(readings.values(), key=pl.Series.null_count)
    if len(fits) == 2 and not fits["%d-%m"].equals(fits["%m-%d"]):
        if conventions.day_order is None:
            raise Ambiguous(
                "has dates like 01/02/2024, where the day or the month may come first. "
                "Save them as YYYY-MM-DD."
            )
        best = fits[conventions.day_order]
    # A two-digit year means 1969 to 2068, unless that puts a date in the future.
    four_digits = distinct.str.contains(r"^[^:]*\d{4}")
    if fits and (~four_digits & (best.dt.date() > date.today())).any():
        raise Ambiguous("has years of two digits, in an unclear century. Save them as YYYY-MM-DD.")
    return text.replace_strict(distinct, best, default=None, return_dtype=pl.Datetime("us"))


def _complete(readings: dict[str, pl.Series], text: pl.Series) -> dict[str, pl.Series]:
    return {key: read for key, read in readings.items() if read.null_count() == text.null_count()}


def _number_readings(text: pl.Series) -> dict[str, pl.Series]:
    value = pl.first().str.replace("\u2212", "-", literal=True)
    readings = {}
    for mark, group in ((".", ","), (",", ".")):
        digits = rf"(\d+|[1-9]\d{{0,2}}(([{group}]|{_GAP})\d{{3}})+)"
        number = rf"(?i)^[+-]?(({digits}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity)$"
        plain = value.str.replace_all(f"[{group}]|{_GAP}", "").str.replace(mark, ".", literal=True)
        valid = value.str.contains(number.replace(r"\d", "[0-9]"))
        readings[mark] = text.to_frame().select(pl.when(valid).then(plain)).to_series()
    return readings


def _moment_readings(text: pl.Series) -> dict[str, pl.Series]:
    parts = text.str.extract_groups(_MOMENT).struct.unnest()
    day = pl.col("day").str.to_lowercase()
    hour, minute, second = (
        pl.col(c).cast(pl.Int64, strict=False).fill_null(0) for c in ("hour", "minute", "second")
    )
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    micro = (
        pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    )
    clock = pl.when(hour <= 24, minute < 60, second <= 60).then(
        pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=micro)
    )
    readings = {}
    for order in ("%d-%m", "%m-%d"):
        days = pl.coalesce(
            pl.when(day.str.contains(shape))
            .then(day.str.replace(shape, "${1}-${2}-${3}"))
            .str.to_datetime(layout.format(order=order), time_unit="us", strict=False)
            for shape, layout in _DAYS
        )
        readings[order] = parts.select((days + clock).alias(text.name)).to_series()
    return readings
