"""Prepares a `labs` study, from the CDM's series or from a long table."""

from omoptwin.cdm.long_table import series_from_table
from omoptwin.cdm.series import read_series
from omoptwin.jobs.job import Job
from omoptwin.jobs.prepare import read_dataset, save


def main(job: Job) -> None:
    settings = job.study
    if settings.data:
        table = read_dataset(job, settings.data)
        series = series_from_table(table.rows, settings, table.origin)
    else:
        series = read_series(job.inputs("series"))
    save(job, job.step(settings, series, job.run))
