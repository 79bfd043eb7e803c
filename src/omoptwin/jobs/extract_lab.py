"""Streams one study's lab, with the visits and people that it needs."""

from omoptwin.cdm.labs import extract_lab
from omoptwin.config.labs import Series
from omoptwin.jobs.job import Job
from omoptwin.jobs.source import reading


def main(job: Job) -> None:
    with reading(job) as cdm:
        extract_lab(cdm, Series.model_validate(job.spec["series"]), job.output)
