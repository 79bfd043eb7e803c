import sqlite3
from contextlib import closing
from datetime import date, datetime
from types import SimpleNamespace
from urllib.parse import quote

import duckdb
import polars as pl
import pytest
from postgres_server import programs, running_server
from projects import require
from sqlalchemy.dialects import registry

from omoptwin.config.source import Source
from omoptwin.sources.cdm import open_cdm

PASSWORD = "s3cret p@ss/w:rd&%"
BIG = 2**53 + 1
TABLES = {
    "measurement": pl.DataFrame(
        {
            "measurement_id": [1, 2, 3, 4, 5],
            "person_id": [BIG, BIG - 1, -(2**63), 2**63 - 1, -7],
            "measurement_concept_id": [10, 10, 20, 0, None],
            "measurement_date": [
                date(2020, 1, 2),
                date(17, 3, 1),
                date(2199, 12, 31),
                None,
                date(1969, 12, 31),
            ],
            "measurement_datetime": [
                datetime(2020, 1, 2, 23, 59, 58, 250),
                None,
                None,
                None,
                datetime(1969, 12, 31, 1),
            ],
            "value_as_number": [1.2, 1.2345, None, -0.1, 123456.789012],
            "unit_source_value": ["mg/dL", "NA", None, 'µg, "x"', "007"],
        }
    ),
    "concept": pl.DataFrame(
        {
            "concept_id": [10, 20, 30, 40],
            "concept_name": ["NA", '5" gauze', "x'); DROP TABLE concept; --", "a\\b %s $1 :c {d}"],
            "concept_code": ["NA", "250.00", "010", "NULL"],
            "standard_concept": ["S", None, "C", "S"],
        }
    ),
    "vocabulary": pl.DataFrame(
        {"vocabulary_id": ["None", "ATC"], "vocabulary_version": ["v5 test", "2020"]}
    ),
    "cohort": pl.DataFrame(
        {
            "cohort_definition_id": [1, 2],
            "subject_id": [BIG, -7],
            "cohort_start_date": [date(2020, 1, 1)] * 2,
            "cohort_end_date": [date(2021, 1, 1)] * 2,
        }
    ),
    "death": pl.DataFrame(schema={"person_id": pl.Int64, "death_date": pl.Date}),
}
SCHEMAS = {"concept": "vocab", "vocabulary": "vocab", "cohort": "results"}
SEPARATE = {"schema": "cdm", "vocabulary_schema": "vocab", "results_schema": "results"}
SQL_TYPES = {pl.Int64: "BIGINT", pl.Float64: "NUMERIC", pl.Date: "DATE", pl.Datetime: "TIMESTAMP"}


def create_statement(name, frame):
    columns = (f"{c.name} {SQL_TYPES.get(type(c.dtype), 'VARCHAR(255)')}" for c in frame)
    return f"CREATE TABLE {name} ({', '.join(columns)})"


@pytest.fixture(scope="session")
def tables():
    return TABLES


@pytest.fixture(autouse=True)
def no_inherited_password(monkeypatch):
    monkeypatch.setenv("OMOPTWIN_PASSWORD", "")


@pytest.fixture(scope="session")
def postgres():
    """A server with separate schemas, and a role that can only read them."""
    require(programs(), "postgresql")
    with running_server() as owner:
        owner.execute(f"""
            CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}';
            REVOKE TEMPORARY ON DATABASE postgres FROM PUBLIC;
            ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO reader;
            ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO reader;
            CREATE SCHEMA cdm; CREATE SCHEMA vocab; CREATE SCHEMA results""")
        for table, frame in TABLES.items():
            name = f"{SCHEMAS.get(table, 'cdm')}.{table}"
            owner.execute(create_statement(name, frame))
            with owner.cursor().copy(f"COPY {name} FROM STDIN") as copy:
                for row in frame.rows():
                    copy.write_row(row)
        url = f"postgresql://reader:{quote(PASSWORD, safe='')}@127.0.0.1:{owner.info.port}/postgres"
        yield SimpleNamespace(owner=owner, url=url, password=PASSWORD)


@pytest.fixture(
    scope="session", params=["csv", "parquet", "duckdb", "sqlite", "generic", "postgres"]
)
def source(request, tmp_path_factory):
    """The same tables in each kind of store."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "postgres":
        return Source(url=request.getfixturevalue("postgres").url, **SEPARATE)
    if request.param == "duckdb":
        with duckdb.connect(folder / "site.duckdb") as database:
            database.execute("CREATE SCHEMA cdm; CREATE SCHEMA vocab; CREATE SCHEMA results")
            for table, frame in TABLES.items():
                database.register("given", frame.rename(str.upper))
                database.execute(
                    f"CREATE TABLE {SCHEMAS.get(table, 'cdm')}.{table.upper()} AS FROM given"
                )
        return Source(url=f"duckdb:///{folder}/site.duckdb", **SEPARATE)
    if request.param in ("sqlite", "generic"):
        with closing(sqlite3.connect(folder / "site.db")) as database, database:
            for table, frame in TABLES.items():
                database.execute(create_statement(table, frame))
                rows = frame.with_columns(pl.selectors.temporal().cast(pl.String)).rows()
                database.executemany(
                    f"INSERT INTO {table} VALUES ({', '.join('?' * frame.width)})", rows
                )
        # Under another name, SQLite takes the route of SQL Server, Oracle and the rest.
        registry.register("othersql", "sqlalchemy.dialects.sqlite.pysqlite", "dialect")
        return Source(
            url=f"{'sqlite' if request.param == 'sqlite' else 'othersql'}:///{folder}/site.db"
        )
    for table, frame in TABLES.items():
        getattr(frame, f"write_{request.param}")(folder / f"{table}.{request.param}")
    return Source(path=folder)


@pytest.fixture
def cdm(source):
    with open_cdm(source) as opened:
        yield opened
