from datetime import date, timedelta
from itertools import count

import polars as pl
import pytest

from omoptwin.cdm.drugs import extract_drugs
from omoptwin.cdm.eras import build_eras
from omoptwin.cdm.labs import extract_lab
from omoptwin.cdm.series import build_series, read_series
from omoptwin.config.labs import Series
from omoptwin.config.source import Source
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.schema import column_type
from omoptwin.tables import read_tables, write_tables

DAY_ZERO = date(2020, 12, 31)


class Site:
    """A CDM folder written row by row. Dates are given as days, 1 being 1 January 2021."""

    def __init__(self, root):
        self.root, self.rows, self.runs = root, {}, count()

    def add(self, table, **row):
        for column, day in row.items():
            if column.endswith("_date") and isinstance(day, int):
                row[column] = DAY_ZERO + timedelta(day)
        self.rows.setdefault(table, []).append(row)

    def concept(self, id, name, vocabulary, code=None, kind="", standard="S", below=()):
        self.add(
            "concept",
            concept_id=id,
            concept_name=name,
            vocabulary_id=vocabulary,
            concept_class_id=kind,
            concept_code=code or str(id),
            standard_concept=standard,
        )
        for ancestor in below:
            self.add("concept_ancestor", ancestor_concept_id=ancestor, descendant_concept_id=id)

    def ingredient(self, id, name="drug", vocabulary="RxNorm", below=()):
        self.concept(id, name, vocabulary, kind="Ingredient", below=below)

    def link(self, source, relationship, target, invalid=None):
        self.add(
            "concept_relationship",
            concept_id_1=source,
            concept_id_2=target,
            relationship_id=relationship,
            invalid_reason=invalid,
        )

    def exposure(self, drug, start, end, supply=None, person=1):
        self.add(
            "drug_exposure",
            person_id=person,
            drug_concept_id=drug,
            drug_exposure_start_date=start,
            drug_exposure_end_date=end,
            days_supply=supply,
        )

    def visit(self, id, start, end, kind=9201, person=1):
        self.add(
            "visit_occurrence",
            person_id=person,
            visit_occurrence_id=id,
            visit_concept_id=kind,
            visit_start_date=start,
            visit_end_date=end,
        )

    def measure(self, values, visit=1, person=1, lab=7, unit=8840, **more):
        """`values` are pairs of a day and a value."""
        for day, value in values:
            self.add(
                "measurement",
                person_id=person,
                visit_occurrence_id=visit,
                measurement_concept_id=lab,
                measurement_date=day,
                value_as_number=value,
                unit_concept_id=unit,
                **more,
            )

    def source(self, **settings):
        tables = {
            table: pl.DataFrame(
                rows, {column: column_type(column) for row in rows for column in row}
            )
            for table, rows in self.rows.items()
        }
        write_tables(tables, self.root / "cdm")
        return Source(path=self.root / "cdm", **settings)

    def open(self):
        return open_cdm(self.source())

    def era_folders(self, source):
        work = self.root / f"run{next(self.runs)}"
        with open_cdm(source) as cdm:
            extract_drugs(cdm, source, work)
        folders = [work / str(part) for part in range(source.jobs)]
        for part, folder in enumerate(folders):
            build_eras(work, source, part, source.jobs, folder)
        return folders

    def eras(self, source=None, **settings):
        """The tables that building eras gives, with dates as days."""
        tables = read_tables(self.era_folders(source or self.source(**settings))[0])
        days = (pl.col(pl.Date) - DAY_ZERO).dt.total_days()
        return {n: t.drop("bucket", strict=False).with_columns(days) for n, t in tables.items()}

    def series(self, source=None, **settings):
        source = source or self.source()
        defaults = {"measurement": {"concept_ids": 7}, "length": 3, "drugs": None}
        series = Series(**defaults | settings)
        eras = self.era_folders(source) if series.drugs else []
        work = self.root / f"run{next(self.runs)}"
        with open_cdm(source) as cdm:
            extract_lab(cdm, series, work)
        folders = [work / str(part) for part in range(source.jobs)]
        for part, folder in enumerate(folders):
            build_series(work, eras, series, part, source.jobs, folder)
        return read_series(folders)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.fixture
def counts():
    """The counts of some tables' attrition, by step."""
    return lambda tables: dict(tables["attrition"].select("step", "count").iter_rows())


@pytest.fixture
def mimic(public_data, tmp_path):
    """The MIMIC-IV demo with its measurements, and the ATC extract as vocabulary."""
    folder = tmp_path / "mimic"
    folder.mkdir()
    for file in public_data.glob("omop/mimic_iv_demo*/*.csv*"):
        (folder / file.name).symlink_to(file)
    return Source(path=folder, vocabulary_path=public_data / "vocab/atc_rxnorm")
