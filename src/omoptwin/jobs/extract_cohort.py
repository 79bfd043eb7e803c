"""Streams what one cohort needs."""

from omoptwin.cdm.cohorts.extract import extract_cohort
from omoptwin.config.cohorts import Cohort
from omoptwin.jobs.job import Job
from omoptwin.jobs.source import reading


def main(job: Job) -> None:
    with reading(job) as cdm:
        extract_cohort(cdm, Cohort.model_validate(job.spec["cohort"]), job.output)
