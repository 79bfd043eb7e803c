"""Copies finished work to where users find it.

Snakemake deletes a job's outputs before it starts. As training writes elsewhere, a failed
retraining leaves the last good model in place.
"""

import shutil

from omoptwin.jobs.job import Job


def main(job: Job) -> None:
    for (stage, name), target in zip(job.spec["copies"], job.outputs, strict=True):
        source = job.input(stage) / name
        if source.is_dir():
            shutil.copytree(source, target)
        else:
            shutil.copyfile(source, target)
