"""Rows a second from PostgreSQL, against pandas.read_sql; and from Parquet and CSV.

    python benchmarks/postgres.py [postgres | files] [ROWS]

The server is a throw-away one on loopback, so it shares the machine's cores with the reader.
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import polars as pl
import sqlalchemy as sa

from omoptwin.config.source import Source
from omoptwin.sources.cdm import open_cdm

TARGET = 5
REPEATS = 3
COLUMNS = {
    "person_id": "i / 30 * 2654435761",
    "visit_occurrence_id": "i / 10",
    "measurement_concept_id": "(3000000 + i % 20)::int",
    "measurement_date": "date '2015-01-01' + (i % 3000)::int",
    "measurement_datetime": "timestamp '2015-01-01' + i * interval '1 minute'",
    "value_as_number": "round((i * 7919 % 40000) / 100.0, 2)",
    "unit_concept_id": "8840",
}


def best_of(read):
    """The result, and the least wall and CPU seconds of this process."""
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        result = read()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return result, min(walls), min(cpus)


def postgres(rows):
    server = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/postgres_server.py"))
    with server["running_server"]() as owner:
        values = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
        owner.execute(
            f"CREATE TABLE measurement AS SELECT {values} FROM generate_series(1::bigint, {rows}) i"
        )
        owner.execute("VACUUM ANALYZE measurement")
        address = f"owner:{server['OWNER_PASSWORD']}@127.0.0.1:{owner.info.port}/postgres"
        engine = sa.create_engine(f"postgresql+psycopg://{address}")
        query = f"SELECT {', '.join(COLUMNS)} FROM measurement"
        theirs, their_wall, their_cpu = best_of(lambda: pd.read_sql(query, engine))
        engine.dispose()
        with open_cdm(Source(url=f"postgresql://{address}")) as cdm:
            ours, wall, cpu = best_of(lambda: cdm.read("measurement", list(COLUMNS)))
            people = {"person_id": ours["person_id"].unique().head(100_000)}
            _, listed, _ = best_of(lambda: cdm.read("measurement", list(COLUMNS), people))
            _, stamped, _ = best_of(lambda: cdm.fingerprint(["measurement"]))
    assert ours.sort("measurement_datetime").equals(
        pl.from_pandas(theirs).cast(ours.schema).sort("measurement_datetime")
    )
    print(
        f"| PostgreSQL, {rows:,} rows of 7 columns | Target | omoptwin | pandas.read_sql | Ratio |"
    )
    print("|---|---|---|---|---|")
    for what, target, our, their in (
        ("Rows a second", f"{TARGET}x", wall, their_wall),
        ("Rows a CPU second of the reader", "", cpu, their_cpu),
    ):
        print(
            f"| {what} | {target} | {rows / our:,.0f} | {rows / their:,.0f} | {their / our:.1f}x |"
        )
    print(f"| Seconds with a list of {len(people['person_id']):,} people | | {listed:.2f} | | |")
    print(f"| Seconds for the fingerprint | | {stamped:.2f} | | |\n")


def files(rows):
    i = pl.int_range(rows)
    moment = pl.datetime(2015, 1, 1) + pl.duration(minutes=i)
    values = [
        i // 30 * 2654435761,
        i // 10,
        3000000 + i % 20,
        moment.dt.date(),
        moment,
        i * 7919 % 40000 / 100,
        i * 0 + 8840,
    ]
    frame = pl.select(**dict(zip(COLUMNS, values, strict=True)))
    print(
        f"| Files, {rows:,} rows of 7 columns | Rows a second | Rows a CPU second |\n|---|---|---|"
    )
    for form, write in (
        ("parquet", frame.write_parquet),
        ("csv", lambda path: frame.write_csv(path, datetime_format="%Y-%m-%d %H:%M:%S")),
    ):
        with tempfile.TemporaryDirectory() as folder, open_cdm(Source(path=folder)) as cdm:
            write(Path(folder) / f"measurement.{form}")
            read, wall, cpu = best_of(
                lambda: sum(map(len, cdm.batches("measurement", list(COLUMNS))))
            )
        assert read == rows
        print(f"| {form} | {rows / wall:,.0f} | {rows / cpu:,.0f} |")


if __name__ == "__main__":
    parts = {"postgres": postgres, "files": files}
    for name in sys.argv[1:2] or parts:
        parts[name](int(sys.argv[2]) if len(sys.argv) > 2 else 3_000_000)
