"""Writes a study's patient-level page."""

from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import prepared, trained
from omoptwin.report.render import render_patients


def main(job: Job) -> None:
    page = job.step(job.study, prepared(job), trained(job), job.run)
    job.output.write_text(render_patients(job.spec["title"], page), "utf-8")
