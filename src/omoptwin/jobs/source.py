"""Opens the source for a job, and makes sure that all jobs of a run read one version of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from omoptwin.config.source import Source
from omoptwin.errors import InputError
from omoptwin.jobs.job import Job
from omoptwin.jobs.places import FINGERPRINTS
from omoptwin.sources.cdm import Cdm, open_cdm


@contextmanager
def reading(job: Job) -> Iterator[Cdm]:
    source = Source.model_validate(job.spec["source"])
    with open_cdm(source) as cdm:
        yield cdm
    # A new connection, as one that is in a transaction may not see the change.
    with open_cdm(source) as cdm:
        for table in job.spec["watched"]:
            if cdm.fingerprint([table]) != (FINGERPRINTS / table).read_text():
                raise InputError(
                    f"The source's {table} changed during this run, so what was read is not used. "
                    "Run again once the refresh is over. For a source that changes all the time, "
                    "set source.release_marker."
                )
