"""Streams drug exposures, or the site's eras, and the vocabulary that they need."""

from omoptwin.cdm.drugs import extract_drugs
from omoptwin.config.source import Source
from omoptwin.jobs.job import Job
from omoptwin.sources.cdm import open_cdm


def main(job: Job) -> None:
    source = Source.model_validate(job.spec["source"])
    with open_cdm(source) as cdm:
        extract_drugs(cdm, source, job.output)
