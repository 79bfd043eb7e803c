"""Writes the demo hospital, and the files that the demo's studies read."""

from omoptwin.demo.hospital import write_hospital
from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    job.output.mkdir()
    write_hospital(job.output / "hospital.duckdb", job.spec["patients"], job.spec["seed"])
