"""Extracts what a cohort needs, for the people who have an entry record.

Tables written, in buckets: `entry`, `person`, `observation_period`, `death`, and one for each
domain in use, all of the same shape: `person_id`, `concept_id`, `day`, `end`, and a value where
the domain has one. Dates are days since 1970. Beside them: `concept_sets`, `attrition`, and
perhaps `labels` and `prevalent_concepts`.
"""

import logging
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.cdm import vocabulary
from omoptwin.cdm.cohorts.files import read_cohort_table, read_labels
from omoptwin.cdm.drugs import ingredients_of
from omoptwin.cdm.eras import EXPOSURE_END
from omoptwin.cdm.extract import scan, write_buckets
from omoptwin.config.cohort_events import DOMAIN_TABLES
from omoptwin.config.cohorts import Cohort
from omoptwin.errors import InputError
from omoptwin.sources.cdm import Cdm
from omoptwin.tables import write_tables

log = logging.getLogger(__name__)

DATES = {
    "condition": "condition_start_date",
    "drug": "drug_exposure_start_date",
    "procedure": "procedure_date",
    "observation": "observation_date",
    "measurement": "measurement_date",
    "visit": "visit_start_date",
}
VISIT_ID = "visit_occurrence_id"
BIRTH = ["year_of_birth", "month_of_birth", "day_of_birth"]
PERSON_TRAITS = ["gender_concept_id", "race_concept_id", "ethnicity_concept_id"]
AS_DAYS = pl.col(pl.Date).cast(pl.Int32)


def _details(domain: str) -> dict[str, pl.Expr]:
    """What a domain's records have beside a person, a concept and a date."""
    if domain == "drug":
        return {"end": EXPOSURE_END, "guessed": pl.col("drug_exposure_end_date").is_null()}
    if domain == "visit":
        return {"end": pl.col("visit_end_date"), "visit_id": pl.col(VISIT_ID)}
    details = {"end": pl.col(DATES[domain])}
    if domain in ("measurement", "observation"):
        unit = pl.col("unit_concept_id").fill_null(0)
        written = pl.col("unit_source_value").str.strip_chars().str.to_lowercase()
        details |= {
            "time": pl.col(f"{domain}_datetime").dt.time(),
            "value": pl.col("value_as_number"),
            "unit": unit,
            "unit_text": pl.when(unit == 0).then(written).fill_null(""),
            "operator": pl.col("operator_concept_id").fill_null(0),
        }
    return details


def _records(
    cdm: Cdm, domain: str, concepts: Iterable[int] | None, with_visit: bool = False
) -> Iterator[pl.DataFrame]:
    """A domain's records of these concepts, or of all but concept 0."""
    concept = f"{domain}_concept_id"
    details = _details(domain) | (
        {"visit_id": pl.col(VISIT_ID).replace(0, None)} if with_visit else {}
    )
    for batch in cdm.batches(
        DOMAIN_TABLES[domain],
        ["person_id", concept, DATES[domain]],
        where=None if concepts is None else {concept: concepts},
        optional=_optional(details.values(), DATES[domain]),
    ):
        mapped = batch.filter(pl.col(concept) != 0)
        yield mapped.select("person_id", concept_id=concept, day=DATES[domain], **details)


def _optional(details: Iterable[pl.Expr], date: str) -> list[str]:
    return sorted({name for detail in details for name in detail.meta.root_names()} - {date})


def _among(ids: pl.Series, people: pl.Series) -> pl.Series:
    """`is_in` for sorted `people`, without hashing them again for every batch."""
    known, asked = people.to_numpy(), ids.fill_null(0).to_numpy()
    found = known[np.searchsorted(known, asked).clip(max=len(known) - 1)] == asked
    return pl.Series(found) & ids.is_not_null()


class _Extraction:
    def __init__(self, cdm: Cdm, folder: Path) -> None:
        self.cdm, self.folder = cdm, folder
        self.counts: list[pl.DataFrame] = []
        self.people: pl.Series | None = None
        self.recorded = cache(self._recorded)

    def _recorded(self, domain: str) -> pl.DataFrame:
        """The number of records of each concept, in the whole table."""
        column = f"{domain}_concept_id"
        return self.cdm.count(DOMAIN_TABLES[domain], by=column).rename({column: "concept_id"})

    def check_set(self, place: str, domain: str, concepts: list[int], descendants: bool) -> None:
        """A set without a record would give a column of zeros, or exclude nobody."""
        if self.recorded(domain)["concept_id"].is_in(concepts).any():
            return
        table = DOMAIN_TABLES[domain]
        problem = f"The cohort's {place}: {table} has no record of these concepts."
        if self.cdm.has("concept"):
            found = self.cdm.read("concept", [], {"concept_id": concepts}, ["domain_id"])
            homes = set(found["domain_id"].drop_nulls().str.to_lowercase())
            if domain not in homes and (others := sorted(homes & set(DOMAIN_TABLES))):
                raise InputError(f"{problem} Write '{others[0]}:' in place of '{domain}:'.")
        if descendants and self.cdm.is_empty("concept_ancestor"):
            raise InputError(
                f"{problem} Their descendants are unknown: set source.vocabulary_path to an Athena "
                "download, or list the recorded concept_ids with 'descendants: false'."
            )
        if place.startswith("entry"):
            raise InputError(f"{problem} Check the codes.")
        log.warning("%s", problem)
        flow = Attrition("cohort entries")
        flow.note(f"Concepts of {place} that {table} never records", len(concepts))
        self.counts.append(flow.frame())

    def write_records(self, name: str, flow_name: str, batches: Iterable[pl.DataFrame]) -> None:
        def usable(rows: pl.DataFrame) -> pl.DataFrame:
            flow = Attrition(flow_name)
            flow.remaining("Of the cohort's definition", rows.height)
            day, end = pl.col("day"), pl.col("end")
            placed = pl.col("person_id").is_not_null() & day.is_not_null()
            rows = flow.keep(rows, "With a person and a date", placed)
            rows = flow.keep(rows, "Not ending before the start", end.fill_null(day) >= day)
            if self.people is not None:
                rows = rows.filter(_among(rows["person_id"], self.people))
                flow.remaining("Of people with an entry record", rows.height)
            flow.note("Missing end set to the start", rows["end"].null_count())
            if "guessed" in rows:
                guessed = int(rows.drop_in_place("guessed").sum())
                flow.note("Missing end taken from days supply, or set to the next day", guessed)
            self.counts.append(flow.frame())
            return rows.with_columns(end.fill_null(day)).with_columns(AS_DAYS)

        write_buckets(map(usable, batches), self.folder, name)

    def write_domain(self, domain: str, concepts: set[int] | None) -> None:
        """Without `concepts`, all of them."""
        flow_name = f"{domain} records"
        self.count_unmapped(domain, flow_name)
        self.write_records(domain, flow_name, _records(self.cdm, domain, concepts))

    def count_unmapped(self, domain: str, flow_name: str) -> None:
        flow, recorded = Attrition(flow_name), self.recorded(domain)
        mapped = recorded.filter(pl.col("concept_id") != 0)
        flow.remaining(f"In {DOMAIN_TABLES[domain]}", int(recorded["count"].sum()))
        flow.remaining("Mapped to a concept (not 0)", int(mapped["count"].sum()))
        self.counts.append(flow.frame())

    def write_people(self) -> None:
        people = scan(self.folder, "entry").select(pl.col("person_id").unique().sort()).collect()
        if people.is_empty():
            raise InputError(
                "No entry record of the cohort has a person, a date, and no end before its start."
            )
        self.people = ids = people.to_series()
        period = ["observation_period_start_date", "observation_period_end_date"]
        for table, columns, optional in (
            ("person", BIRTH[:1], [*BIRTH[1:], *PERSON_TRAITS]),
            ("observation_period", period, []),
            ("death", ["death_date"], []),
        ):
            batches: Iterable[pl.DataFrame]
            if table == "death" and self.cdm.is_empty(table):
                batches = [pl.DataFrame(schema={"person_id": pl.Int64, "death_date": pl.Date})]
            else:
                batches = self.cdm.batches(table, ["person_id", *columns], optional=optional)
            theirs = (b.filter(_among(b["person_id"], ids)).with_columns(AS_DAYS) for b in batches)
            write_buckets(theirs, self.folder, table)

    def prevalent_concepts(self, domain: str) -> pl.DataFrame:
        """The feature that each recorded concept counts for: itself, or a drug's ingredients."""
        own = scan(self.folder, domain).select(pl.col("concept_id").unique()).collect()
        feature = pl.col("concept_id")
        if domain == "drug":
            drugs = own.to_series()
            contents = ingredients_of(self.cdm, drugs, vocabulary.rows_above(self.cdm, drugs))
            own = own.join(contents, left_on="concept_id", right_on="drug_concept_id", how="left")
            feature = pl.coalesce("ingredient_id", feature)
        own = own.select("concept_id", domain=pl.lit(domain), feature_id=feature)
        names = vocabulary.names(self.cdm, own["feature_id"].unique())
        name = pl.col("feature_id").replace_strict(names, return_dtype=pl.String)
        return own.with_columns(name=name.cast(pl.String))


def _resolve_sets(job: _Extraction, cohort: Cohort) -> dict[str, list[int]]:
    sets = {}
    for place, part in cohort.parts().items():
        for kind in (*DOMAIN_TABLES, "race", "ethnicity"):
            if concept_set := getattr(part, kind, None):
                try:
                    sets[place] = vocabulary.resolve(job.cdm, concept_set)
                except InputError as error:
                    raise InputError(f"The cohort's {place}: {error}") from None
        if part.domain:
            job.check_set(place, part.domain, sets[place], getattr(part, part.domain).descendants)
    return sets


def extract_cohort(cdm: Cdm, cohort: Cohort, folder: Path) -> None:
    if any(outcome.death for outcome in cohort.outcomes.values()) and cdm.is_empty("death"):
        raise InputError("Death is an outcome of the cohort, but the death table has no rows.")
    job, entry = _Extraction(cdm, folder), cohort.entry
    tables = {"labels": read_labels(cohort.labels)} if cohort.labels else {}
    sets = _resolve_sets(job, cohort)

    if entry.domain:
        job.count_unmapped(entry.domain, "entry records")
        records = _records(cdm, entry.domain, sets["entry"], with_visit=entry.during is not None)
        job.write_records("entry", "entry records", records)
    else:
        job.write_records("entry", "entry records", [read_cohort_table(cdm, entry)])
    job.write_people()

    wanted: dict[str, set[int]] = {}
    for place, part in cohort.parts().items():
        if part.domain and place != "entry":
            wanted.setdefault(part.domain, set()).update(sets[place])
    whole = list(dict.fromkeys(cohort.prevalent.domains)) if cohort.prevalent else []
    for domain in DOMAIN_TABLES:
        if domain in whole or domain in wanted:
            job.write_domain(domain, None if domain in whole else wanted[domain])
    if whole:
        tables["prevalent_concepts"] = pl.concat(map(job.prevalent_concepts, whole)).sort(pl.all())
    tables["concept_sets"] = pl.DataFrame(
        [(place, concept) for place, concepts in sets.items() for concept in concepts],
        schema={"place": pl.String, "concept_id": pl.Int64},
        orient="row",
    )
    write_tables(tables | {"attrition": combine(job.counts)}, folder)
