"""A tiny site, written from tuples. Days count from 1 January 2020."""

from datetime import date, timedelta

import polars as pl
import pytest

from omoptwin.cdm.cohorts.build import build_cohort
from omoptwin.cdm.cohorts.extract import extract_cohort
from omoptwin.config.cohorts import Cohort
from omoptwin.config.source import Source
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.schema import column_type

ORIGIN = date(2020, 1, 1)
COLUMNS = {
    "person": "person_id year_of_birth month_of_birth day_of_birth gender_concept_id"
    " race_concept_id",
    "observation_period": "person_id observation_period_start_date observation_period_end_date",
    "death": "person_id death_date",
    "condition_occurrence": "person_id condition_concept_id condition_start_date"
    " visit_occurrence_id",
    "drug_exposure": "person_id drug_concept_id drug_exposure_start_date drug_exposure_end_date"
    " days_supply",
    "measurement": "person_id measurement_concept_id measurement_date value_as_number"
    " unit_concept_id operator_concept_id unit_source_value measurement_datetime",
    "visit_occurrence": "person_id visit_concept_id visit_start_date visit_end_date"
    " visit_occurrence_id",
    "cohort": "cohort_definition_id subject_id cohort_start_date cohort_end_date",
    "concept_ancestor": "ancestor_concept_id descendant_concept_id",
}


def frame(table, rows):
    """Short tuples are filled with nulls."""
    names = COLUMNS[table].split()
    filled = [(*row, *[None] * (len(names) - len(row))) for row in rows]
    dated = [
        [
            ORIGIN + timedelta(value) if name.endswith("_date") and value is not None else value
            for name, value in zip(names, row, strict=True)
        ]
        for row in filled
    ]
    return pl.DataFrame(dated, {name: column_type(name) for name in names}, orient="row")


class Built:
    def __init__(self, tables):
        self.rows, self.attrition = tables["rows"], tables["attrition"]

    def __getitem__(self, column):
        return self.rows[column].to_list()

    def entries(self):
        return [(p, (d - ORIGIN).days) for p, d in self.rows["person_id", "index_date"].rows()]

    def count(self, step, flow="cohort entries"):
        return self.attrition.filter(flow=flow, step=step)["count"].item()


@pytest.fixture(scope="session")
def build_from(tmp_path_factory):
    def build(source, settings):
        cohort = Cohort.model_validate(settings)
        # Jobs get their settings as JSON without the defaults.
        cohort = Cohort.model_validate_json(cohort.model_dump_json(exclude_defaults=True))
        extract = tmp_path_factory.mktemp("extract")
        with open_cdm(source) as cdm:
            extract_cohort(cdm, cohort, extract)
        built = Built(build_cohort(extract, cohort))
        for flow in built.attrition.filter(kind="remaining").partition_by("flow"):
            assert flow["count"].is_sorted(descending=True), flow
        last = "cohort visits" if cohort.visits else "cohort entries"
        assert built.attrition.filter(flow=last, kind="remaining")["count"][-1] == built.rows.height
        assert built.rows.columns[: len(cohort.columns())] == cohort.columns()
        return built

    return build


@pytest.fixture(scope="session")
def build(build_from, tmp_path_factory):
    """Unless told otherwise, people 1 to 9 are observed from day -1000 to 1000, and enter with
    condition 1."""

    def build(settings, **tables):
        usual = {
            "person": [(p, 1960, 6, 15, 8532, 8527) for p in range(1, 10)],
            "observation_period": [(p, -1000, 1000) for p in range(1, 10)],
            "concept_ancestor": [(1, 1)],
        }
        site = tmp_path_factory.mktemp("site")
        for table, rows in (usual | tables).items():
            frame(table, rows).write_parquet(site / f"{table}.parquet")
        return build_from(
            Source(path=site), {"entry": {"condition": {"concept_ids": 1}}} | settings
        )

    return build
