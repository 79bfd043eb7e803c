"""Lab series from a table with one row per value, as the tables of `cdm.series`."""

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.counting import keep_all
from omoptwin.cdm.windows import STAY, numbered, sample
from omoptwin.config.labs import Labs
from omoptwin.errors import InputError, suggest
from omoptwin.sources.table import numbers, pick
from omoptwin.tables import Tables

PER_DAY = {"second": 86_400, "minute": 1_440, "hour": 24, "day": 1}
LATEST_DAY = 3_700_000
# With more distinct values than this, a column may hold ids, which no message may list.
MOST_LISTED = 200


def _matches(column: pl.Series, wanted: list[str], origin: str) -> pl.Series:
    """Whether each row has one of the wanted values, in any letter case or numeric spelling."""
    written = pl.Series(wanted).str.strip_chars()
    text = column.cast(pl.String).str.strip_chars()
    if column.dtype.is_numeric():
        found, keys = column, written.cast(column.dtype, strict=False)
    else:
        found, keys = text.str.to_lowercase(), written.str.to_lowercase()
    for value, present in zip(wanted, keys.is_in(found.unique().implode()), strict=True):
        if not present:
            known = text.drop_nulls().unique().sort()
            hint = suggest(value, known) if known.len() <= MOST_LISTED else "Correct 'where'."
            raise InputError(f"{origin}: no row has '{value}' in column '{column.name}'. {hint}")
    return found.is_in(keys.implode()).fill_null(False)


def _timed(time: pl.Series, settings: Labs, origin: str) -> dict[str, pl.Series | pl.Expr]:
    """`time`, which orders the values, and `day`: a date, or whole days since time 0."""
    if time.dtype in (pl.Date, pl.Datetime):
        return {"time": time, "day": time.dt.date().to_physical()}
    if time.dtype == pl.Duration:
        return {"time": time, "day": time.dt.total_microseconds() // (PER_DAY["second"] * 10**6)}
    try:
        time = numbers(time, origin)
    except InputError as error:
        raise InputError(f"{error} A time may also be a date, such as 2024-01-31 08:00.") from None
    if settings.time_unit:
        if (time.abs() > LATEST_DAY * PER_DAY[settings.time_unit]).any():
            raise InputError(
                f"{origin}: column '{time.name}' cannot count {settings.time_unit}s: it would span "
                "over ten thousand years. Check time_unit, or write the times as dates."
            )
        return {"time": time, "day": (time // PER_DAY[settings.time_unit]).cast(pl.Int64)}
    if settings.sampling != "each":
        raise InputError(
            f"{origin}: column '{time.name}' holds numbers, and daily means need to know what they "
            "count. Set time_unit (second, minute, hour or day), or sampling: each."
        )
    return {"time": time, "day": pl.lit(None, pl.Int64)}


def series_from_table(frame: pl.DataFrame, settings: Labs, origin: str) -> Tables:
    assert settings.id and settings.time and settings.value
    person = settings.person or settings.id
    flow = Attrition("measurements")
    flow.remaining("In the table", frame.height)
    for name, wanted in settings.where.items():
        frame = frame.filter(_matches(pick(frame, [name], origin)[name], wanted, origin))
        flow.remaining(f"With the chosen {name}", frame.height)
    frame = pick(frame, [person, settings.id, settings.time, settings.value], origin)
    if frame[settings.value].dtype == pl.String:
        limit = pl.col(settings.value).str.contains(r"^\s*[<>≤≥]").fill_null(False)
        frame = flow.keep(frame, "Not a limit (< or >)", ~limit)
    rows = pl.DataFrame([frame[person].alias(STAY[0]), frame[settings.id].alias(STAY[1])])
    rows = rows.with_columns(
        value=numbers(frame[settings.value], origin),
        **_timed(frame[settings.time], settings, origin),
    )
    steps = {
        "With an id and a time": pl.all_horizontal(pl.col(*STAY, "time").is_not_null()),
        "With a number": pl.col("value").is_not_null(),
    }
    rows = keep_all(flow, rows, steps)
    if rows.is_empty():
        raise InputError(
            f"{origin} has no row with '{settings.id}', '{settings.time}' and a number in "
            f"'{settings.value}'. Check the settings id, time, value and where."
        )
    chosen = [value for values in settings.where.values() for value in values]
    return sample(numbered(rows), settings, ["time"], flow) | {
        "lab": pl.DataFrame(
            {"name": ", ".join(chosen) or settings.value, "unit": "", "advice": ""}
        ),
        "clinical_range": pl.DataFrame(schema={"low": pl.Float64, "high": pl.Float64}),
        "facts": pl.DataFrame({"fact": "Unit", "value": "as in the table"}),
    }
