"""Builds one cohort's rows and attrition."""

from omoptwin.cdm.cohorts.build import build_cohort
from omoptwin.config.cohorts import Cohort
from omoptwin.jobs.job import Job
from omoptwin.tables import write_tables


def main(job: Job) -> None:
    cohort = Cohort.model_validate(job.spec["cohort"])
    write_tables(build_cohort(job.input("records"), cohort), job.output)
