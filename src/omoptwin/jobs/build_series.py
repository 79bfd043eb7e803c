"""Builds the lab series, with their exposures, of one part of the people."""

from omoptwin.cdm.series import build_series
from omoptwin.config.labs import Series
from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    settings = Series.model_validate(job.spec["series"])
    part, parts = job.spec["part"], job.spec["parts"]
    build_series(job.input("lab"), job.inputs("eras"), settings, part, parts, job.output)
