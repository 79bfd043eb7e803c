"""Streams what one cohort needs."""

from omoptwin.cdm.cohorts.extract import extract_cohort
from omoptwin.config.cohorts import Cohort
from omoptwin.config.source import Source
from omoptwin.jobs.job import Job
from omoptwin.sources.cdm import open_cdm


def main(job: Job) -> None:
    with open_cdm(Source.model_validate(job.spec["source"])) as cdm:
        extract_cohort(cdm, Cohort.model_validate(job.spec["cohort"]), job.output)
