"""How many of the source's rows have no concept."""

import polars as pl

from omoptwin.sources.cdm import Cdm

CONCEPT_COLUMNS = {
    "visit_occurrence": "visit_concept_id",
    "condition_occurrence": "condition_concept_id",
    "drug_exposure": "drug_concept_id",
    "drug_era": "drug_concept_id",
    "procedure_occurrence": "procedure_concept_id",
    "measurement": "measurement_concept_id",
    "observation": "observation_concept_id",
}


def unmapped_rows(cdm: Cdm) -> pl.DataFrame:
    """Each filled clinical `table`, its `rows`, and how many are `unmapped`: concept 0 or none."""
    found = []
    for table, column in CONCEPT_COLUMNS.items():
        if not cdm.is_empty(table):
            counts = cdm.count(table, by=column)
            unmapped = counts.filter(pl.col(column).fill_null(0) == 0)
            found.append((table, counts["count"].sum(), unmapped["count"].sum()))
    schema = {"table": pl.String, "rows": pl.Int64, "unmapped": pl.Int64}
    return pl.DataFrame(found, schema, orient="row")
