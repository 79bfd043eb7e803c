"""Builds a cohort's rows from its extract. Only one group of people's records is in memory."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.cdm.cohorts.columns import Batch, named_columns
from omoptwin.cdm.cohorts.entries import find_entries, note_guesses
from omoptwin.cdm.cohorts.files import join_labels
from omoptwin.cdm.cohorts.journeys import find_visits
from omoptwin.cdm.cohorts.prevalent import prevalent_features
from omoptwin.cdm.cohorts.records import Group, check_threshold, edges
from omoptwin.cdm.extract import BUCKETS, bucket_groups, has_table, scan
from omoptwin.config.cohort_events import DOMAIN_TABLES
from omoptwin.config.cohorts import Cohort
from omoptwin.errors import InputError
from omoptwin.tables import Tables

log = logging.getLogger(__name__)


def _groups(extract: Path, cohort: Cohort) -> list[Group]:
    """Each of a person's rows meets each of that person's records, so the pairs set the size."""
    everyone = Group(extract, range(BUCKETS))
    tables = [name for name in ("entry", *DOMAIN_TABLES) if has_table(extract, name)]
    people = pl.concat(everyone.table(name).group_by("person_id").len() for name in tables)
    sources = [everyone.records("visits", cohort.visits)] if cohort.visits else []
    if cohort.kept_occurrence != "first":
        sources.append(everyone.table("entry"))
    pairs = pl.col("len").cast(pl.Int64)
    if sources:
        days = pl.concat(source.select("person_id", "day") for source in sources)
        people = people.join(days.group_by("person_id").agg(rows=pl.len()), "person_id", "left")
        pairs *= pl.col("rows").fill_null(1)
    total = people.select(pairs.sum()).collect().item()
    return [Group(extract, buckets) for buckets in bucket_groups(total)]


def _gather(batches: Sequence[Batch], *columns: str | pl.Expr) -> pl.DataFrame:
    return pl.concat(rows.select(columns) for _, rows in batches)


def _refuse_empty(flow: Attrition) -> None:
    steps = combine([flow.frame()]).filter(kind="remaining", count=0)["step"]
    if len(steps):
        raise InputError(
            f"The cohort is empty: no entry is left after the step '{steps[0]}'. "
            "Check the setting or the table behind that step."
        )


def _note_immortal_time(batches: Sequence[Batch], cohort: Cohort, flow: Attrition) -> None:
    """Whoever is treated late has lasted until then, which flatters the treatment."""
    if cohort.treatments and cohort.outcomes:
        treated_by = pl.max_horizontal(edges(t.window)[1] for t in cohort.treatments.values())
        at_risk_from = pl.min_horizontal(edges(o.window)[0] for o in cohort.outcomes.values())
        if count := int(_gather(batches, treated_by >= at_risk_from).to_series().sum()):
            step = "An outcome's window opens before a treatment's has closed"
            flow.note(step, count)
            log.warning("%s, so a treatment can follow the outcome that it seems to cause.", step)


def build_cohort(extract: Path, cohort: Cohort) -> Tables:
    """`rows`, sorted by person, index date and day; and `attrition`."""
    for place, part in cohort.parts().items():
        check_threshold(extract, place, part)
    flows = {k: Attrition(f"cohort {k}") for k in ("entries", "visits", "concepts", "labels")}
    flow = flows["entries"]
    entries: list[Batch] = []
    visits: list[Batch] = []
    for group in _groups(extract, cohort):
        found = find_entries(group, cohort, flow)
        if cohort.visits:
            attended = find_visits(group, found, cohort.visits, flows["visits"])
            visits.append((group, attended))
            came = pl.col("person_id").is_in(attended["person_id"].implode())
            found = flow.keep(found, "With a visit", came)
        note_guesses(found, flow)
        entries.append((group, found))
    _refuse_empty(flow)
    _note_immortal_time(entries, cohort, flow)

    rows = _gather(entries, "person_id", pl.col("index").cast(pl.Date).alias("index_date"))
    for key in ("features", "treatments", "outcomes"):
        rows = rows.hstack(named_columns(entries, key, getattr(cohort, key), flow))
    if cohort.labels:
        rows = join_labels(
            rows,
            pl.read_parquet(extract / "labels.parquet", glob=False),
            cohort.labels,
            flows["labels"],
        )
    sparse = []
    if cohort.prevalent:
        concepts = scan(extract, "prevalent_concepts").collect()
        sparse = prevalent_features(entries, concepts, cohort.prevalent, flows["concepts"])
        rows = rows.hstack(sparse)
    order = ["person_id", "index_date"]
    if cohort.visits:
        measures = named_columns(visits, "visits.measures", cohort.visits.measures, flows["visits"])
        each = _gather(visits, "person_id", "day", "ending").hstack(measures)
        rows, order = rows.join(each, on="person_id"), [*order, "day"]
    names = [*cohort.columns(), *(column.name for column in sparse)]
    counted = [scan(extract, "attrition").collect(), *(f.frame() for f in flows.values())]
    return {"rows": rows[names].sort(order), "attrition": combine(counted)}
