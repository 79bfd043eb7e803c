"""A step between preparing and training, which gives further training tables."""

from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import training
from omoptwin.tables import write_tables


def main(job: Job) -> None:
    tables = job.step(job.study, training(job), job.run, *job.spec.get("arguments", ()))
    write_tables(tables, job.output)
