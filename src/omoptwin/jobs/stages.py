"""Reads back what earlier jobs of a study wrote."""

import polars as pl

from omoptwin.jobs.job import Job
from omoptwin.studies.steps import Prepared, Trained
from omoptwin.tables import Tables, read_tables


def gathered(job: Job, *stages: str) -> Tables:
    """The tables of all input folders of these stages; those of one name are put together."""
    parts: dict[str, list[pl.DataFrame]] = {}
    for folder in job.inputs(*stages):
        for name, frame in read_tables(folder).items():
            parts.setdefault(name, []).append(frame)
    return {name: pl.concat(frames) for name, frames in parts.items()}


def training(job: Job) -> Tables:
    return gathered(job, "training", "tables")


def prepared(job: Job) -> Prepared:
    return Prepared(training(job), gathered(job, "context"))


def trained(job: Job) -> Trained:
    return Trained.load(job.input("trained"))
