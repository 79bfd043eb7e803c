"""Checks the table of visits and puts it in order."""

from difflib import get_close_matches

import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.config.base import Run
from omoptwin.config.journeys import Dropout, Journeys
from omoptwin.errors import InputError, suggest
from omoptwin.sources.table import numbers, pick
from omoptwin.studies.journeys.coding import Coding
from omoptwin.studies.journeys.visits import as_time, named, tidy
from omoptwin.studies.steps import Dataset, Prepared

FEWEST_PATIENTS = 30
"""Of those with a second visit."""


def prepare(settings: Journeys, inputs: dict[str, Dataset], run: Run) -> Prepared:
    data = inputs["data"]
    rows = pick(data.rows, settings.columns(), data.origin)
    continuous = [name for name in rows.columns if settings.types.get(name) == "continuous"]
    rows = rows.with_columns(
        as_time(rows[settings.time], data.origin),
        *(numbers(rows[name], data.origin) for name in continuous if rows[name].dtype == pl.String),
    )
    flow, patients = Attrition("Visits"), Attrition("Patients")
    flow.remaining("Rows of the table", rows.height)
    rows = flow.keep(rows, "With an id", pl.col(settings.id).is_not_null())
    patients.remaining("In the table", rows[settings.id].n_unique())

    # Before rows without a time go: one of them may say how the journey ended.
    visits = tidy(
        rows,
        settings.id,
        settings.time,
        static=settings.static,
        dropout=settings.dropout,
        flow=flow,
        origin=data.origin,
    )
    visits = flow.keep(visits, "With a time", pl.col(settings.time).is_not_null())
    if empty := visits.select(pl.all_horizontal(pl.col(settings.measures).is_null()).sum()).item():
        flow.note("No measure has a value; counted as attended", empty)
    last = visits.unique(settings.id, keep="last", maintain_order=True)
    patients.remaining("With a visit", last.height)
    if visits.filter(pl.col(settings.id).is_duplicated())[settings.id].n_unique() < FEWEST_PATIENTS:
        raise InputError(
            f"{data.origin} has fewer than {FEWEST_PATIENTS} patients with a second visit. It "
            f"needs one row per visit, with the patient in '{settings.id}'."
        )
    if settings.dropout:
        _check_endings(visits[settings.dropout.column], settings.dropout, flow, data.origin)
    if not pl.Series(settings.show, dtype=pl.String).is_in(_texts(last[settings.id])).all():
        raise InputError(f"'show' names an id that has no visit in {data.origin}.")
    # Refuses unusable columns now, and not after the wait for a training job.
    Coding.fit(settings, visits)
    attrition = combine([data.attrition, flow.frame(), patients.frame()])
    return Prepared({"visits": visits}, {"attrition": attrition})


def _texts(column: pl.Series) -> list[str]:
    return column.drop_nulls().unique().cast(pl.String).sort().to_list()


def _check_endings(endings: pl.Series, dropout: Dropout, flow: Attrition, origin: str) -> None:
    """A misspelt value would turn drop-outs into completions, so one that is unused is shown.

    Patients are counted by ending in the report's table alone. Counts here would be masked apart
    from those, and the two together would give a hidden one away.
    """
    values = [*dropout.values, *dropout.ongoing]
    others = _texts(endings.filter(~named(endings, values)))
    nobody = not named(endings, dropout.values).any()
    for value in values:
        if named(endings, [value]).any():
            continue
        # A reason may not have occurred yet, so only a likely misspelling stops the run.
        if nobody or get_close_matches(value.lower(), [o.lower() for o in others], cutoff=0.8):
            raise InputError(
                f"{origin}: no journey ends with '{value}' in '{dropout.column}'. "
                + suggest(value, others)
            )
        flow.note(f"Of journeys that end with '{value}'", 0)
    if "" not in dropout.ongoing and (blank := endings.null_count()):
        flow.note("Of journeys with no ending given; counted as completed or censored", blank)
