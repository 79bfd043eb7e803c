"""The trial and its target, checked and counted; the conditioning covariates; the graph."""

import numpy as np
import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.config.base import Run
from omoptwin.config.trials import Trials
from omoptwin.errors import InputError, suggest
from omoptwin.metrics.associations import spearman
from omoptwin.metrics.balance import characteristics, standardised_differences
from omoptwin.nn.columns import (
    FEW_VALUES,
    Categorical,
    Column,
    as_numbers,
    fit_columns,
    level_keys,
    within_range,
)
from omoptwin.sources.stored import match
from omoptwin.sources.table import numbers, pick
from omoptwin.studies.events import events
from omoptwin.studies.steps import Dataset, Prepared
from omoptwin.studies.trials.dag import default_graph, given_graph
from omoptwin.studies.trials.design import Design, Value
from omoptwin.studies.trials.population import completed, read_conditions
from omoptwin.tables import Tables

FEWEST_PATIENTS, MAX_PATIENTS, MAX_TARGET = 50, 200_000, 2_000_000
MAX_TWIN_ROWS = 25_000_000
FEWEST_IN_ARM, MAX_ARMS, FEWEST_EVENTS, FEWEST_IN_TARGET = 10, 10, 10, 20
FEWEST_ARM_EVENTS, UNKNOWN_SHARE = 3, 0.02


def prepare(settings: Trials, inputs: dict[str, Dataset], run: Run) -> Prepared:
    trial, flow = inputs["data"], Attrition("trial patients")
    frame = _participants(settings, trial, flow)
    frame, arms = _arms(settings, frame, trial.origin)
    frame, flags = _outcomes(settings, frame, flow, trial.origin)
    frame = frame.with_columns(
        _exact(frame[name], trial.origin)
        for name, kind in settings.types.items()
        if kind == "continuous"
    )
    columns = fit_columns(frame.select(settings.covariates), settings.types)
    frame = _in_order(_spelled(frame, columns))
    columns = fit_columns(frame.select(settings.covariates), settings.types)
    for name in settings.covariates:
        if absent := frame[name].null_count():
            flow.note(f"Lack {name}, which is modelled as missing", absent)

    if all(frame[name].n_unique() == 1 for name in settings.covariates):
        raise InputError(f"{trial.origin}: none of the covariates varies between patients.")

    tables, context = [trial.attrition, flow.frame()], Tables()
    conditioned = [c for c in columns if c.name in (settings.condition_on or settings.covariates)]
    if target := inputs.get("target"):
        conditioned = _conditions(settings, frame, conditioned, target)
        context, counted = _target(target, conditioned, run.seed)
        own = target.attrition.with_columns(flow=pl.format("target {}", "flow"))
        tables += [own, counted]

    if settings.twins * (frame.height + (target.rows.height if target else 0)) > MAX_TWIN_ROWS:
        raise InputError(
            f"'twins' asks for more than {MAX_TWIN_ROWS:,} rows. Lower it: the effect and its "
            "interval do not depend on it, and `omoptwin simulate` draws any number."
        )

    names, given = settings.covariates, [column.name for column in conditioned]
    if settings.dag is None:
        order, edges = default_graph(names, given, spearman(as_numbers(columns, frame)))
    else:
        order, edges = given_graph(names, given, settings.dag)
    design = Design(
        kind="survival" if settings.time else "binary" if flags else "continuous",
        covariates=order,
        conditioned=given,
        any_conditions=not settings.condition_on and given == names,
        edges=edges,
        arm=settings.arm,
        arms=arms,
        time=settings.time,
        outcome=settings.outcomes[-1],
        flags=flags,
        layout=frame.columns,
    )
    if (scarce := design.information(design.read(frame))).min() < FEWEST_ARM_EVENTS:
        raise InputError(
            f"{trial.origin}: arm '{arms[scarce.argmin()]}' needs at least {FEWEST_ARM_EVENTS} "
            f"patients with the event{'' if settings.time else ' and as many without'}, or no "
            "interval holds."
        )
    training = {"patients": frame, "design": design.table()}
    return Prepared(training, {**context, "attrition": combine(tables)})


def _in_order(frame: pl.DataFrame) -> pl.DataFrame:
    """An order that depends on the values alone, and not on the file's."""
    return frame.sort(frame.columns).rechunk()


def _spelled(frame: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
    """Each category in the one way in which the trial's twins will write it."""
    categories = [column for column in columns if isinstance(column, Categorical)]
    return frame.with_columns(c.decode(c.encode(frame[c.name])) for c in categories)


def _exact(column: pl.Series, origin: str) -> pl.Series:
    return column.cast(pl.Int64) if column.dtype.is_integer() else numbers(column, origin)


def _participants(settings: Trials, trial: Dataset, flow: Attrition) -> pl.DataFrame:
    names = [*settings.covariates, settings.arm, *settings.outcomes]
    frame = pick(trial.rows, names, trial.origin)
    frame = frame.with_columns(pl.selectors.float().fill_nan(None))
    if frame.height > MAX_PATIENTS:
        raise InputError(f"{trial.origin} has more than the limit of {MAX_PATIENTS:,} patients.")
    flow.remaining("Rows read", frame.height)
    frame = flow.keep(frame, "With an arm", pl.col(settings.arm).is_not_null())
    if settings.time:
        frame = frame.with_columns(_exact(frame[settings.time], trial.origin))
    known = pl.all_horizontal(pl.col(name).is_not_null() for name in settings.outcomes)
    frame = flow.keep(frame, "With an outcome", known)
    if settings.time:
        frame = flow.keep(frame, "With a time that is not negative", pl.col(settings.time) >= 0)
    if frame.height < FEWEST_PATIENTS:
        raise InputError(
            f"{trial.origin} has fewer than {FEWEST_PATIENTS} patients with an arm and an outcome, "
            "which is too few to learn from."
        )
    return frame


def _arms(settings: Trials, frame: pl.DataFrame, origin: str) -> tuple[pl.DataFrame, list[Value]]:
    where = f"{origin}: column '{settings.arm}'"
    if not 2 <= (count := level_keys(frame[settings.arm]).n_unique()) <= MAX_ARMS:
        raise InputError(f"{where} must hold 2 to {MAX_ARMS} arms, but has {count:,}.")
    column = Categorical.fit(frame[settings.arm])
    codes, control = (
        column.encode(frame[settings.arm]),
        column.encode(pl.Series([settings.control])),
    )
    if control[0] == count:
        raise InputError(
            f"{where} has no arm '{settings.control}' to be the control. "
            + suggest(settings.control, column.levels)
        )
    if np.bincount(codes).min() < FEWEST_IN_ARM:
        raise InputError(
            f"{where} has an arm, '{column.levels[np.bincount(codes).argmin()]}', with fewer than "
            f"{FEWEST_IN_ARM} patients. Correct its spelling, or leave those rows out."
        )
    order = np.r_[control, np.delete(np.arange(count), control)]
    return frame.with_columns(column.decode(codes)), column.decode(order).to_list()


def _outcomes(
    settings: Trials, frame: pl.DataFrame, flow: Attrition, origin: str
) -> tuple[pl.DataFrame, list[Value]]:
    """The outcome as numbers, or in two values; and those two."""
    column = frame[settings.outcomes[-1]]
    keys, where = level_keys(column), f"{origin}: column '{column.name}'"
    found = sorted(keys.unique())
    measured = len(found) > (MAX_ARMS if column.dtype == pl.String else 2)
    if settings.outcome and measured and not settings.event_values:
        return frame.with_columns(_exact(column, origin)), []
    event = events(column, settings.event_values, where)
    if len(found) > 2:
        flow.note(f"Events, after merging the values of {column.name} into two", int(event.sum()))
    spelled = [column.filter(rows).mode().sort().to_list()[:1] for rows in (~event, event)]
    flags = [own[0] for own in spelled] if all(spelled) else [0, 1]
    if settings.time and settings.horizon:
        time, horizon = frame[settings.time], settings.horizon
        flow.note("Censored at the horizon", int((time > horizon).sum()))
        event &= time <= horizon
        time = time if horizon.is_integer() else time.cast(pl.Float64)
        frame = frame.with_columns(time.clip(upper_bound=horizon))
    if event.sum() < FEWEST_EVENTS or (settings.outcome and (~event).sum() < FEWEST_EVENTS):
        raise InputError(
            f"{where} needs at least {FEWEST_EVENTS} patients with the event"
            f"{' and as many without' if settings.outcome else ''}"
            f"{' by the horizon' if settings.horizon else ''}."
        )
    return frame.with_columns(pl.Series(column.name, flags).gather(event.cast(pl.Int64))), flags


def _conditions(
    settings: Trials, trial: pl.DataFrame, columns: list[Column], target: Dataset
) -> list[Column]:
    if not settings.condition_on:
        columns = [c for c in columns if match(c.name, target.rows.columns, target.origin)]
    if not columns:
        raise InputError(
            f"{target.origin} has none of the covariates. Give its columns the trial's names: "
            f"{', '.join(settings.covariates)}."
        )
    if not settings.most_different:
        return columns
    theirs = _in_order(read_conditions(target.rows, columns, target.origin))

    def difference(column: Column) -> float:
        a, b = (
            characteristics([column], f.select(column.name).drop_nulls()) for f in (trial, theirs)
        )
        return float(np.nan_to_num(np.abs(standardised_differences(a.values, b.values))).max())

    chosen = sorted(columns, key=difference, reverse=True)[: settings.most_different]
    return [column for column in columns if column in chosen]


def _target(target: Dataset, columns: list[Column], seed: int) -> tuple[Tables, pl.DataFrame]:
    if target.rows.height > MAX_TARGET:
        raise InputError(f"{target.origin} has more than the limit of {MAX_TARGET:,} patients.")
    flow, frame = Attrition("target patients"), read_conditions(target.rows, columns, target.origin)
    flow.remaining("Rows read", frame.height)
    if frame.height < FEWEST_IN_TARGET:
        raise InputError(f"{target.origin} needs at least {FEWEST_IN_TARGET} patients.")
    for column in columns:
        if isinstance(column, Categorical):
            _require_same_spelling(column, frame[column.name].drop_nulls(), target.origin)
        step = f"Within the trial's range of {column.name}"
        frame = flow.keep(frame, step, pl.lit(within_range(column, frame[column.name])))
        if frame.height - frame[column.name].null_count() < FEWEST_IN_TARGET:
            raise InputError(
                f"{target.origin}: fewer than {FEWEST_IN_TARGET} patients are left with a value of "
                f"'{column.name}' that the trial has too. Give it the trial's unit or categories, "
                "or leave it out of 'condition_on'."
            )
    frame = _in_order(_spelled(frame, columns))
    for column in columns:
        if absent := frame[column.name].null_count():
            flow.note(f"Lack {column.name}, which is filled in from similar patients", absent)
    tables = {
        "target": frame,
        "completed": completed(frame, columns, np.random.default_rng(seed)),
        "target_size": pl.DataFrame({"read": [target.rows.height]}),
    }
    return tables, flow.frame()


def _require_same_spelling(column: Categorical, values: pl.Series, origin: str) -> None:
    """An unknown category in place of an absent one is a misspelling, not a patient to exclude."""
    counts = np.bincount(column.encode(values), minlength=len(column.levels) + 1)
    few = column.dtype == "text" and len(column.levels) <= FEW_VALUES
    if few and counts[-1] > UNKNOWN_SHARE * len(values) and not counts[:-1].all():
        raise InputError(
            f"{origin}: column '{column.name}' never has the trial's "
            f"'{column.levels[counts[:-1].argmin()]}', and has a value that the trial lacks. Spell "
            "its categories as the trial does, or remove the patients whom the trial did not take."
        )
