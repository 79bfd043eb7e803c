"""Builds the drug eras of one part of the people."""

from omoptwin.cdm.eras import build_eras
from omoptwin.config.source import Source
from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    source = Source.model_validate(job.spec["source"])
    build_eras(job.input("drugs"), source, job.spec["part"], source.jobs, job.output)
