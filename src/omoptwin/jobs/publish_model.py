"""Copies a trained study to where users find it, with a mark if it failed its privacy audit.

Snakemake deletes a job's outputs before it starts. As training writes elsewhere, a failed
retraining leaves the last good model in place.
"""

import shutil

from omoptwin.jobs.job import Job
from omoptwin.studies.withheld import MARK, failures


def main(job: Job) -> None:
    for name, target in zip(("model", "private"), job.outputs, strict=True):
        shutil.copytree(job.input("trained") / name, target)
    for findings in job.inputs("findings"):
        if notice := failures(findings):
            (job.outputs[0] / MARK).write_text(notice)
