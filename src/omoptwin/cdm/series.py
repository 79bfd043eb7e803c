"""Lab series, with the drugs, demographics and diagnoses that accompany each.

The tables, whatever the source:

series          person_id, visit_occurrence_id, values, days, raw (one value as recorded); from a
                CDM also age, sex, condition_NAME, and the lists `drugs` (ingredients) and
                `classes` (fifth-level ATC) of the eras that overlap: member_id and start day
regular         person_id, visit_occurrence_id, values of consecutive days
lengths         sampling, length, stays: how long each stay's longest series would be
lab             name, unit, advice (what to try if there is no series)
clinical_range, facts, attrition; and drug_concepts and drug_classes where there are drugs
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from omoptwin.attrition import Attrition, combine
from omoptwin.cdm.eras import DRUG, END, PERSON, START
from omoptwin.cdm.extract import bucket_groups, count_rows, has_table, in_parallel, scan
from omoptwin.cdm.labs import TIME_ORDER
from omoptwin.cdm.measurements import in_unit, in_visits
from omoptwin.cdm.windows import STAY, sample
from omoptwin.config.labs import Series
from omoptwin.tables import Tables, read_tables, write_tables

SEXES = {8532: 1.0, 8507: 0.0}
OLDEST = 125
FIRST_DAY, LAST_DAY = pl.col("days").list.first(), pl.col("days").list.last()


def _with_eras(series: pl.DataFrame, eras: pl.LazyFrame, name: str) -> pl.DataFrame:
    """Adds the list of the concepts with an era that overlaps the series, and when it began."""
    spans = series.lazy().select("row", PERSON, first=FIRST_DAY, last=LAST_DAY)
    start, end = pl.col(START).to_physical(), pl.col(END).to_physical()
    overlapping = (
        eras.select(PERSON, member_id=DRUG, start=start, end=end)
        .join(spans, on=PERSON)
        .filter(pl.col("start") <= pl.col("last"), pl.col("end") >= pl.col("first"))
        .group_by("row", "member_id")
        .agg(pl.min("start"))
        .sort("row", "member_id")
        .group_by("row")
        .agg(pl.struct("member_id", "start").alias(name))
        .collect()
    )
    joined = series.join(overlapping, on="row", how="left", maintain_order="left")
    return joined.with_columns(pl.col(name).fill_null([]))


def _with_demographics(
    series: pl.DataFrame, people: pl.DataFrame, wanted: list[str]
) -> pl.DataFrame:
    """Adds age at the first value, and sex; null where unknown or implausible."""
    # A birthday that was withheld is put in the middle of its month or year.
    month, day = pl.col("month_of_birth"), pl.col("day_of_birth")
    month = pl.when(month.is_between(1, 12)).then(month - 1)
    day = pl.when(day.is_between(1, 31)).then(day - 1).otherwise(15)
    born = pl.col("year_of_birth") + (month / 12 + day / 365.25).fill_null(0.5)
    age = 1970 + FIRST_DAY / 365.25 - born
    columns = {
        "age": pl.when(age.is_between(-1, OLDEST)).then(age.clip(0)),
        "sex": pl.col("gender_concept_id").replace_strict(SEXES, default=None),
    }
    # Rows that disagree about a person leave that person unknown.
    people = people.unique().unique(PERSON, keep="none")
    joined = series.join(people, on=PERSON, how="left", maintain_order="left")
    return joined.select(*series.columns, **{name: columns[name] for name in wanted})


def _with_condition(series: pl.DataFrame, diagnoses: pl.DataFrame, name: str) -> pl.DataFrame:
    onset = diagnoses.filter(name=name).group_by(PERSON).agg(onset=pl.min("day"))
    known = (pl.col("onset") <= FIRST_DAY).fill_null(False).cast(pl.Float64)
    joined = series.join(onset, on=PERSON, how="left", maintain_order="left")
    return joined.with_columns(known.alias(f"condition_{name}")).drop("onset")


def _series_of_group(
    extract: Path, eras: Sequence[Path], settings: Series, buckets: range
) -> Tables:
    def read(name: str) -> pl.DataFrame:
        return scan(extract, name, buckets).collect()

    flow = Attrition("measurements")
    rows = read("measurement")
    flow.remaining("Of this lab", rows.height)
    rows = in_visits(in_unit(rows, scan(extract, "factors").collect(), flow), read("visit"), flow)
    tables = sample(rows, settings, TIME_ORDER, flow)
    series = tables["series"].with_row_index("row")
    if eras:
        series = _with_eras(series, scan(eras, "drug_era", buckets), "drugs")
        series = _with_eras(series, scan(eras, "class_era", buckets), "classes")
    if settings.demographics:
        series = _with_demographics(series, read("person"), sorted(set(settings.demographics)))
    if has_table(extract, "diagnosis"):
        diagnoses = read("diagnosis")
        for name in settings.conditions:
            series = _with_condition(series, diagnoses, name)
    return tables | {"series": series.drop("row")}


def _joined(pieces: Sequence[Tables]) -> Tables:
    """The tables of several groups of people as one. The other tables are the same in all."""
    whole = {name: pl.concat(t[name] for t in pieces) for name in ("series", "regular", "lengths")}
    lengths = whole["lengths"].group_by("sampling", "length").agg(pl.sum("stays"))
    return pieces[0] | {
        "series": whole["series"].sort(STAY),
        "regular": whole["regular"].sort(STAY),
        "lengths": lengths.sort("sampling", "length"),
        "attrition": combine(piece["attrition"] for piece in pieces),
    }


def build_series(
    extract: Path, eras: Sequence[Path], settings: Series, part: int, parts: int, folder: Path
) -> None:
    """The series of job `part` (from 0) of `parts`. `eras` are the folders of all era jobs."""
    rows = count_rows(extract, "measurement") + count_rows(extract, "visit")
    groups = bucket_groups(rows + (count_rows(eras, "drug_era") if eras else 0), part, parts)
    tables = _joined(list(in_parallel(partial(_series_of_group, extract, eras, settings), groups)))
    tables |= {name: scan(extract, name).collect() for name in ("lab", "clinical_range", "facts")}
    if eras:
        tables |= {
            name: scan(eras[0], name).collect() for name in ("drug_concepts", "drug_classes")
        }
        tables["facts"] = pl.concat([scan(eras[0], "facts").collect(), tables["facts"]])
        if part == 0:
            tables["attrition"] = combine([scan(eras, "attrition").collect(), tables["attrition"]])
    write_tables(tables, folder)


def read_series(folders: Sequence[Path]) -> Tables:
    """The tables of all series jobs, given their folders in order."""
    return _joined([read_tables(folder) for folder in folders])
