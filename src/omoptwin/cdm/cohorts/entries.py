"""Who enters a cohort and when. Each restriction is a step of the attrition table."""

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.cdm.cohorts.records import Group, in_window, qualifying
from omoptwin.cdm.counting import note_all
from omoptwin.config.cohort_events import Records
from omoptwin.config.cohorts import Cohort
from omoptwin.errors import InputError

PERSON = "person_id"
index, start, end = pl.col("index"), pl.col("start"), pl.col("end")


def _merge(spans: pl.DataFrame, within: list[str], gap: int) -> pl.DataFrame:
    """One span for those that start at most `gap` days after an earlier one has ended."""
    reach = end.cum_max().shift().over(within)
    return (
        spans.sort(*within, "start", "end")
        .with_columns(is_new=(start > reach + gap).fill_null(True))
        .group_by(*within, span=pl.col("is_new").cum_sum())
        .agg(start.min(), end.max())
        .drop("span")
    )


def _as_visits(records: pl.DataFrame, visits: pl.LazyFrame, flow: Attrition) -> pl.DataFrame:
    """Gives each record the dates of its visit: the one that it names, or else that it is in."""
    visits = visits.select(PERSON, "visit_id", start="day", end="end")
    numbered = records.lazy().select(PERSON, "day", "visit_id").with_row_index("record")
    by_date = (
        numbered.filter(pl.col("visit_id").is_null())
        .join(visits.drop("visit_id"), on=PERSON)
        .filter(pl.col("day").is_between(start, end))
    )
    linked = (
        pl.concat([numbered.join(visits, on=[PERSON, "visit_id"]), by_date])
        .group_by("record", PERSON, "visit_id")
        .agg(start.min(), end.max())
        .collect()
    )
    flow.remaining("Made during such a visit", linked.height)
    flow.note("Placed in a visit by date, for want of a visit id", linked["visit_id"].null_count())
    return linked.select(PERSON, "start", "end")


def _with_periods(spans: pl.DataFrame, group: Group) -> pl.DataFrame:
    """Adds the observation period in which each span starts; null where there is none."""
    periods = group.table("observation_period").select(
        PERSON, start="observation_period_start_date", end="observation_period_end_date"
    )
    # The CDM asks sites to merge periods that overlap or touch. Not all do.
    merged = _merge(periods.filter(start <= end).collect(), [PERSON], gap=1)
    merged = merged.select(PERSON, period_start="start", period_end="end").sort("period_start")
    joined = spans.sort("start").join_asof(
        merged, left_on="start", right_on="period_start", by=PERSON, check_sortedness=False
    )
    return joined.with_columns(
        pl.when(start <= pl.col("period_end")).then(pl.col("period_start", "period_end"))
    )


def _with_people(entries: pl.DataFrame, group: Group) -> pl.DataFrame:
    """Adds each person's row and death, and the age in completed years."""
    people = group.table("person").unique().collect()
    if people[PERSON].is_duplicated().any():
        raise InputError("The person table has different rows with one person_id. Keep one each.")
    deaths = group.table("death").group_by(PERSON).agg(death=pl.min("death_date")).collect()
    date = index.cast(pl.Date).dt
    birthday = 100 * pl.col("month_of_birth") + pl.col("day_of_birth").fill_null(1)
    to_come = (100 * date.month().cast(pl.Int64) + date.day() < birthday).fill_null(False)
    return (
        entries.join(people, on=PERSON, how="left")
        .join(deaths, on=PERSON, how="left")
        .with_columns(age=date.year() - pl.col("year_of_birth") - to_come)
    )


def _candidates(group: Group, cohort: Cohort, flow: Attrition) -> pl.DataFrame:
    entry = cohort.entry
    records = group.records("entry", entry).collect()
    flow.remaining("Entry records", records.height)
    if entry.has_threshold or entry.unit_concept_id is not None:
        records = qualifying(records.lazy(), "entry", entry, flow).collect()
        flow.remaining("With a value that qualifies", records.height)
    if entry.during:
        visits = group.records("entry.during", Records(visit=entry.during))
        spans = _as_visits(records, visits, flow)
    else:
        spans = records.select(PERSON, start="day", end="end")
    entries = _merge(_with_periods(spans, group), [PERSON, "period_start", "period_end"], gap=0)
    flow.remaining("After merging those that overlap", entries.height)
    return entries.with_columns(index=cohort.index)


def find_entries(group: Group, cohort: Cohort, flow: Attrition) -> pl.DataFrame:
    """The entries, as the rows that `records` describes, with the person's traits and death."""
    entries = _with_people(_candidates(group, cohort, flow), group)
    is_first = start == start.min().over(PERSON)
    age, death, period_end = pl.col("age"), pl.col("death"), pl.col("period_end")
    steps = {"The person's first": is_first} if cohort.kept_occurrence == "first" else {}
    steps |= {
        "Of a person who is on record, and born by then": age >= 0,
        "Within an observation period": index <= period_end,
        "Not after death": index <= death.fill_null(index),
    }
    if days := cohort.prior_observation:
        steps[f"Observed for the {days} days before"] = index - pl.col("period_start") >= days
    if cohort.min_age is not None:
        steps[f"Aged {cohort.min_age} or over"] = age >= cohort.min_age
    if cohort.max_age is not None:
        steps[f"Aged {cohort.max_age} or under"] = age <= cohort.max_age
    for step, condition in steps.items():
        entries = flow.keep(entries, step, condition)

    entries = entries.with_columns(followed_until=pl.min_horizontal(period_end, death))
    entries = entries.sort(PERSON, "index").with_row_index("row")
    for key, criteria in (("require", cohort.require), ("exclude", cohort.exclude)):
        for name, criterion in criteria.items():
            records = group.records(f"{key}.{name}", criterion)
            found = in_window(
                entries, records, criterion.window, ongoing=criterion.domain == "drug"
            )
            days_found = (
                qualifying(found, f"{key}.{name}", criterion, flow)
                .group_by("row")
                .agg(pl.n_unique("day"))
            )
            enough = days_found.filter(pl.col("day") >= criterion.times).collect()["row"]
            met = pl.col("row").is_in(enough.implode())
            step = f"With '{name}'" if key == "require" else f"Without '{name}'"
            entries = flow.keep(entries, step, met if key == "require" else ~met)
    if cohort.kept_occurrence == "first_eligible":
        entries = flow.keep(entries, "The person's first that is eligible", is_first)
    return entries


def note_guesses(entries: pl.DataFrame, flow: Attrition) -> None:
    flow.note("People", entries[PERSON].n_unique())
    notes = {
        "Age from the year of birth alone": pl.col("month_of_birth").is_null(),
        "Ending after observation does": end > pl.col("period_end"),
        "Death after the observation period, not counted": pl.col("death") > pl.col("period_end"),
    }
    note_all(flow, entries, notes)
