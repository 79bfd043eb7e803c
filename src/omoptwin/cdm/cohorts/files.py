"""What users bring to a cohort: an OHDSI cohort table, and labels from chart review."""

from pathlib import Path

import polars as pl

from omoptwin.attrition import Attrition
from omoptwin.config.cohorts import Entry, Labels
from omoptwin.errors import InputError
from omoptwin.sources.cdm import Cdm
from omoptwin.sources.convert import convert
from omoptwin.sources.spelling import Conventions
from omoptwin.sources.table import pick, read_table

DEFINITION = "cohort_definition_id"
COHORT_COLUMNS = {"subject_id": "person_id", "cohort_start_date": "day", "cohort_end_date": "end"}


def _read(path: Path, keys: dict[str, str], others: list[str]) -> pl.DataFrame:
    """`keys` gives columns the CDM's names, and so its types. `others` are typed by content."""
    table = read_table(path, text=[name for name in keys if keys[name].endswith("_id")])
    conventions = Conventions(lambda: [table])
    picked = pick(table, keys, str(path)).rename(keys)
    typed = pl.DataFrame([convert(column, str(path), conventions) for column in picked])
    return typed.hstack(pick(table, others, str(path))) if others else typed


def _definition(entry: Entry, present: pl.Series, origin: str) -> int:
    ids: list[int] = present.drop_nulls().unique().sort().to_list()
    if entry.id in ids:
        return entry.id
    if entry.id is None and len(ids) == 1:
        return ids[0]
    if not ids:
        raise InputError(f"{origin} holds no cohort. Generate the cohort in ATLAS first.")
    listed = ", ".join(map(str, ids[:20])) + (" and more" if len(ids) > 20 else "")
    raise InputError(f"Set the entry's 'id' to a {DEFINITION} of {origin}: {listed}.")


def read_cohort_table(cdm: Cdm, entry: Entry) -> pl.DataFrame:
    """One cohort's `person_id`, `day` and `end`."""
    if entry.file:
        rows = _read(entry.file, {name: name for name in (DEFINITION, *COHORT_COLUMNS)}, [])
        rows = rows.filter(
            pl.col(DEFINITION) == _definition(entry, rows[DEFINITION], str(entry.file))
        )
    else:
        assert entry.table is not None
        present = cdm.count(entry.table, by=DEFINITION)[DEFINITION]
        chosen = _definition(entry, present, cdm.origin(entry.table))
        rows = cdm.read(entry.table, list(COHORT_COLUMNS), where={DEFINITION: [chosen]})
    return rows.select(list(COHORT_COLUMNS)).rename(COHORT_COLUMNS)


def _label_keys(labels: Labels) -> dict[str, str]:
    return {labels.id: "person_id"} | ({labels.date: "index_date"} if labels.date else {})


def read_labels(labels: Labels) -> pl.DataFrame:
    return _read(labels.file, _label_keys(labels), labels.columns)


def join_labels(
    rows: pl.DataFrame, reviewed: pl.DataFrame, labels: Labels, flow: Attrition
) -> pl.DataFrame:
    """`rows` with the labels. Repeated lines of the file may fill in but not contradict."""
    keys = list(_label_keys(labels).values())
    flow.remaining("In the file", reviewed.height)
    matched = reviewed.join(rows, on=keys, how="semi")
    flow.remaining("Of someone in the cohort", matched.height)
    if matched.is_empty():
        raise InputError(
            f"No row of {labels.file} belongs to the cohort. Check that '{labels.id}' holds the "
            "CDM's person_id" + (f", and '{labels.date}' the index date." if labels.date else ".")
        )
    given = pl.col(labels.columns).drop_nulls()
    for column in matched.group_by(keys).agg(given.n_unique()).select(labels.columns):
        if conflicts := (column > 1).sum():
            raise InputError(
                f"{labels.file} gives {conflicts} of the cohort's people more than one "
                f"'{column.name}'. Keep one each, or name the index date's column as 'date'."
            )
    merged = matched.group_by(keys).agg(given.first())
    flow.remaining("Without repeated lines", merged.height)
    return rows.join(merged, on=keys, how="left", maintain_order="left")
