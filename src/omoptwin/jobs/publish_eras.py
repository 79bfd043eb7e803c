"""Gathers the parts into `results/cdm/drug_eras.parquet`."""

from omoptwin.cdm.eras import write_drug_eras
from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    write_drug_eras(job.inputs("eras"), job.output)
