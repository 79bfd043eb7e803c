"""Writes the page that lists every study with its answer and verdict."""

import json

from omoptwin.jobs.job import Job
from omoptwin.report.render import render_index


def main(job: Job) -> None:
    studies = [json.loads(path.read_text()) for path in job.input_paths]
    job.output.write_text(render_index(studies), "utf-8")
