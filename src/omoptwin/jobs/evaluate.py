"""Scores a study's models. The findings are not yet masked, so they stay under `results/work`."""

from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import gathered, prepared, trained
from omoptwin.tables import write_tables


def main(job: Job) -> None:
    samples = gathered(job, "samples")
    findings = job.step(job.study, prepared(job), trained(job), samples, job.run)
    write_tables(findings.tables(), job.output)
