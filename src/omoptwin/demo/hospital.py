"""A simulated hospital as an OMOP CDM 5.4 database. Its planted truths are in `truth`."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np

from omoptwin.demo.checkups import add_checkups
from omoptwin.demo.clinic import add_clinic
from omoptwin.demo.heart_failure import add_heart_failure
from omoptwin.demo.people import draw_people
from omoptwin.demo.records import Records
from omoptwin.demo.stays import add_stays
from omoptwin.demo.vocabulary import vocabulary_tables
from omoptwin.tables import Tables

CHUNK_PEOPLE = 20_000
IDS_PER_PERSON = 1000


def hospital_chunks(patients: int, seed: int) -> Iterator[Tables]:
    """The clinical tables, for one chunk of people at a time."""
    for first in range(0, patients, CHUNK_PEOPLE):
        rng = np.random.default_rng([seed, first])
        people = draw_people(rng, first, min(CHUNK_PEOPLE, patients - first))
        records = Records(rng, people, first_id=first * IDS_PER_PERSON + 1)
        # These two can end a person's observation early, so they come before the check-ups.
        path = rng.random(len(people.id))
        add_clinic(records, np.flatnonzero(path < 0.1))
        add_heart_failure(records, np.flatnonzero(path > 0.8))
        add_stays(records)
        add_checkups(records)
        yield records.close()


def write_hospital(path: Path, patients: int, seed: int) -> None:
    """Writes a DuckDB database, which replaces any file at `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as scratch:
        unfinished = Path(scratch) / "hospital.duckdb"
        with duckdb.connect(unfinished, config={"memory_limit": "1GB"}) as database:
            for tables in chain([vocabulary_tables()], hospital_chunks(patients, seed)):
                for name, frame in tables.items():
                    database.register("chunk", frame.to_arrow())
                    database.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM chunk LIMIT 0")
                    database.execute(f"INSERT INTO {name} FROM chunk")
        unfinished.replace(path)
