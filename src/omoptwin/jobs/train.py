"""Trains a study's models."""

from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import training


def main(job: Job) -> None:
    job.step(job.study, training(job), job.run).save(job.output)
