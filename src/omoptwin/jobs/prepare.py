"""Reads a study's files and cohorts, and prepares them."""

import json
from pathlib import Path

from omoptwin.attrition import Attrition
from omoptwin.config.base import Data
from omoptwin.jobs.job import Job
from omoptwin.sources.table import read_table
from omoptwin.studies.steps import Dataset, Prepared
from omoptwin.tables import read_tables, write_tables


def read_dataset(job: Job, data: Data) -> Dataset:
    if isinstance(data, Path):
        rows = read_table(data, text=job.study.text_columns())
        return Dataset(rows, Attrition(str(data)).frame(), str(data))
    (folder,) = (folder for folder in job.inputs("cohort") if folder.name == data.cohort)
    tables = read_tables(folder)
    return Dataset(tables["rows"], tables["attrition"], f"cohort '{data.cohort}'")


def save(job: Job, prepared: Prepared) -> None:
    training, context = job.outputs
    write_tables(prepared.training, training)
    # For training jobs, whose own spec leaves out the settings that must not retrain.
    (training / "settings.json").write_text(json.dumps(job.spec["study"]))
    write_tables(prepared.context, context)
    write_tables(prepared.published, context / "published")


def main(job: Job) -> None:
    inputs = {key: read_dataset(job, data) for key, data in job.study.datasets().items()}
    save(job, job.step(job.study, inputs, job.run))
