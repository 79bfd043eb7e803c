"""Copies a finished table to where users find it."""

import shutil

from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    shutil.copyfile(job.input(job.spec["stage"]) / job.spec["file"], job.output)
