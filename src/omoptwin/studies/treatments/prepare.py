"""Chooses the patients and columns of a `treatments` study."""

import logging
from collections.abc import Mapping

import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.config.base import Run
from omoptwin.config.treatments import Treatments
from omoptwin.errors import InputError, suggest
from omoptwin.learners.encoding import Encoding
from omoptwin.nn.columns import FEW_VALUES, level_keys
from omoptwin.sources.table import numbers
from omoptwin.studies.events import events
from omoptwin.studies.patients import KEY, id_table, read_patients, usable_features
from omoptwin.studies.steps import Dataset, Prepared
from omoptwin.studies.treatments.coding import banded, treated, unbanded

log = logging.getLogger(__name__)

FEWEST_PATIENTS = 50
FEWEST_EVENTS = 5


def _outcome(settings: Treatments, column: pl.Series, origin: str) -> pl.Series:
    """Int64 if binary, else Float64."""
    kind, many = (
        settings.types.get(column.name),
        level_keys(column).drop_nulls().n_unique() > FEW_VALUES,
    )
    if kind == "continuous" or (many and not kind and not settings.event_values):
        return numbers(column, origin)
    where, remedy = f"{origin}: outcome '{column.name}'", ", or set it to continuous under 'types'"
    return events(column, settings.event_values, where, remedy).cast(pl.Int64)


def _recorded(rows: pl.DataFrame, names: list[str], limit: float, flow: Attrition) -> list[str]:
    """The columns that are complete enough."""
    gaps = {name: rows[name].null_count() for name in names}
    for name in (name for name in names if gaps[name] > limit * rows.height):
        flow.note(f"'{name}' is missing too often (max_missing), and is left out", gaps.pop(name))
    if not gaps:
        raise InputError(
            f"Each of {', '.join(names[:5])}{', ...' * (len(names) > 5)} is missing in more than "
            f"{limit:.0%} of patients. Raise 'max_missing', or list other columns."
        )
    return list(gaps)


def _require_enough(outcome: pl.Series, origin: str) -> None:
    if len(outcome) < FEWEST_PATIENTS:
        raise InputError(
            f"{origin} has fewer than {FEWEST_PATIENTS} patients with an outcome, known "
            "treatments and enough features. An empty treatment cell counts as unknown."
        )
    if outcome.dtype.is_float():
        if outcome.n_unique() == 1:
            raise InputError(f"{origin}: outcome '{outcome.name}' does not vary.")
    elif min(outcome.sum(), len(outcome) - outcome.sum()) < FEWEST_EVENTS:
        raise InputError(
            f"{origin}: outcome '{outcome.name}' needs at least {FEWEST_EVENTS} patients with the "
            "event and as many without."
        )


def prepare(settings: Treatments, inputs: Mapping[str, Dataset], run: Run) -> Prepared:
    data, flow, limit = inputs["data"], Attrition("patients"), settings.max_missing
    rows, listed = read_patients(settings, data, flow)
    for name in settings.reference_ranges.keys() - set(listed):
        raise InputError(f"'reference_ranges' names no feature '{name}'. {suggest(name, listed)}")
    rows = banded(rows, settings.reference_ranges, data.origin).with_columns(
        _outcome(settings, rows[settings.outcome], data.origin),
        *(treated(rows[n], settings.untreated_values, data.origin) for n in settings.treatments),
    )
    everyone = rows.height
    rows = flow.keep(rows, "With an outcome", pl.col(settings.outcome).is_not_null())
    _require_enough(rows[settings.outcome], data.origin)
    names, treatments = (_recorded(rows, n, limit, flow) for n in (listed, settings.treatments))
    known = pl.all_horizontal(rows[name].is_not_null() for name in treatments)
    rows = flow.keep(rows, "With every treatment known", known)
    gaps = pl.sum_horizontal(rows[name].is_null() for name in names)
    # Of two or three features, one missing would already be too many.
    complete = gaps <= max(limit * len(names), 1)
    rows = flow.keep(rows, "Without too many missing features (max_missing)", complete)
    outcome = rows[settings.outcome]
    _require_enough(outcome, data.origin)
    log.info(
        "Outcome '%s' is %s", outcome.name, "continuous" if outcome.dtype.is_float() else "binary"
    )

    given = {n: kind for n, kind in settings.types.items() if n not in settings.reference_ranges}
    values = [unbanded(name) for name in names if name in settings.reference_ranges]
    kinds = {**given, **dict.fromkeys(values, "continuous")}
    features, types = usable_features(rows.select(*names, *values), kinds, data.origin, flow)
    training = {
        "people": pl.DataFrame({"key": rows[KEY], "outcome": outcome}),
        "features": features,
        "treatments": rows.select(treatments),
        "encoding": Encoding.fit(features, types).table(),
        "id": id_table(settings, data.rows),
    }
    context = {
        "attrition": combine([data.attrition, flow.frame()]),
        "everyone": pl.DataFrame({"count": [everyone]}),
        "unrecorded": pl.DataFrame(
            {"name": [n for n in listed if n not in names]}, {"name": pl.String}
        ),
    }
    return Prepared(training, context)
