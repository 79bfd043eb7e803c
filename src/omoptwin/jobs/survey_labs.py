"""Counts the series that the site's most frequent labs would give."""

from omoptwin.cdm.survey import survey_labs
from omoptwin.jobs.job import Job
from omoptwin.jobs.source import reading
from omoptwin.studies.labs.survey import survey_findings
from omoptwin.tables import write_tables


def main(job: Job) -> None:
    with reading(job) as cdm:
        write_tables(survey_findings(survey_labs(cdm)).tables(), job.output)
