"""Copies synthetic rows to where users find them, or apart if they failed their audit."""

import shutil

import polars as pl

from omoptwin.jobs.job import Job
from omoptwin.studies.withheld import MARK, failures, marked


def main(job: Job) -> None:
    (released, withheld), rows = job.outputs, job.input("samples") / "synthetic.parquet"
    withheld.mkdir()
    if notice := failures(job.input("findings")):
        frame = pl.read_parquet(rows, glob=False)
        marked(frame).write_parquet(withheld / rows.name)
        (withheld / MARK).write_text(notice)
        frame.clear().write_parquet(released)
    else:
        shutil.copyfile(rows, released)
