"""The demo project, with values that a search can recognise and names that could do harm."""

import polars as pl
import yaml
from projects import REPOSITORY, Project, hospital

from omoptwin.demo.concepts import INGREDIENTS
from omoptwin.demo.trials import write_trials
from omoptwin.tables import write_tables

SCRIPT = "</script><img src=x onerror=console.log(1)>"
FORMULA = "=SUM(A1)"
DIGITS = "1377313"
"""The decimals of planted numbers."""
RARE = "Zyzzyva"
"""One patient's category."""


def signed(column):
    """Every value is recognisable, so a minimum, a median or an event's time would be too."""
    return (pl.col(column).floor() + float(f"0.{DIGITS}")).round(len(DIGITS))


def hostile(rows, number, person=None):
    """The column `number` is renamed, and there is a category beside it."""
    who = pl.col(person).rank("dense") if person else pl.int_range(pl.len())
    category = pl.when(who == 7).then(pl.lit(RARE)).when(who % 2 == 0).then(pl.lit(SCRIPT))
    rows = rows.with_columns(signed(number), category.otherwise(pl.lit(FORMULA)).alias(SCRIPT))
    return rows.rename({number: FORMULA})


def planted_hospital(patients):
    tables = hospital(patients)
    names = {INGREDIENTS["prednisone"]: SCRIPT, INGREDIENTS["metformin"]: FORMULA}
    name = pl.col("concept_id").replace_strict(names, default=pl.col("concept_name"))
    tables["concept"] = tables["concept"].with_columns(concept_name=name)
    # Simulated glucose takes the values that real series have, so only a few people's are marked.
    marked = (pl.col("measurement_concept_id") == 3004501) & (
        pl.col("person_id").rank("dense") % 100 == 0
    )
    value = pl.when(marked).then(signed("value_as_number")).otherwise("value_as_number")
    tables["measurement"] = tables["measurement"].with_columns(value_as_number=value)
    return tables


def planted_project(folder, names):
    """The demo's cohorts are built first. Its studies then read those, with the plants."""
    settings = yaml.safe_load((REPOSITORY / "config.yaml").read_text())
    studies, cohorts = settings["studies"], settings["cohorts"]
    write_tables(planted_hospital(3000), folder / "cdm")
    write_trials(folder, 1)
    project = Project(folder, {"source": {"path": "cdm"}, "cohorts": cohorts})
    project.run()
    built = {name: pl.read_parquet(project.results / f"cohorts/{name}.parquet") for name in cohorts}

    def plant(name, rows, number, columns=None, person=None):
        hostile(rows, number, person).write_parquet(folder / f"{name}.parquet")
        studies[name]["data"] = f"{name}.parquet"
        if columns:
            kept = [column for column in studies[name][columns] if column != number]
            studies[name][columns] = [*kept, FORMULA, SCRIPT]

    trial = pl.read_parquet(folder / "older_trial.parquet").with_columns(signed("days"))
    plant("trial", trial, "ldl", "covariates")
    date = (pl.col("index_date") + pl.duration(days="day")).alias("day")
    ending = pl.when(pl.col("person_id").rank("dense") == 7).then(pl.lit(RARE)).otherwise("ending")
    visits = built["liver_clinic"].with_columns(date, ending=ending)
    plant("visits", visits, "platelets", "measures", "person_id")
    plant("readmission", built["heart_failure"], "lvef", "features")
    studies["diabetes"]["label"] = label = f"{FORMULA} {SCRIPT}"
    plant("diabetes", built["check_up"].rename({"diabetes": label}), "bmi")
    project.write(project.settings() | {"studies": {name: studies[name] for name in names}})
    return project
