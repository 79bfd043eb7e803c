"""Draws a study's synthetic data."""

from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import prepared, trained
from omoptwin.tables import write_tables


def main(job: Job) -> None:
    write_tables(job.step(job.study, prepared(job), trained(job), job.run), job.output)
