"""Writes the demo hospital, and the files that the demo's studies read."""

from omoptwin.demo.hospital import write_hospital
from omoptwin.demo.trials import write_trials
from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    job.output.mkdir()
    write_hospital(job.output / "hospital.duckdb", job.spec["patients"], job.spec["seed"])
    write_trials(job.output, job.spec["seed"])
