"""Streams one study's lab, with the visits and people that it needs."""

from omoptwin.cdm.labs import extract_lab
from omoptwin.config.labs import Series
from omoptwin.config.source import Source
from omoptwin.jobs.job import Job
from omoptwin.sources.cdm import open_cdm


def main(job: Job) -> None:
    with open_cdm(Source.model_validate(job.spec["source"])) as cdm:
        extract_lab(cdm, Series.model_validate(job.spec["series"]), job.output)
