"""Streams drug exposures, or the site's eras, and the vocabulary that they need."""

from omoptwin.cdm.drugs import extract_drugs
from omoptwin.config.source import Source
from omoptwin.jobs.job import Job
from omoptwin.jobs.source import reading


def main(job: Job) -> None:
    with reading(job) as cdm:
        extract_drugs(cdm, Source.model_validate(job.spec["source"]), job.output)
