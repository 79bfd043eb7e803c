import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime

import duckdb
import polars as pl
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy.dialects import mssql, oracle

from omoptwin.config.source import Source
from omoptwin.errors import InputError
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.database import Database, SqlTable
from omoptwin.sources.generic import Generic
from omoptwin.sources.password import VARIABLE, hide_password, split_password


def execute(dialect, path, sql):
    with closing(
        duckdb.connect(path) if dialect == "duckdb" else sqlite3.connect(path)
    ) as database:
        (database.execute if dialect == "duckdb" else database.executescript)(sql)
    return Source(url=f"{dialect}:///{path}")


def fingerprint(source):
    with open_cdm(source) as cdm:
        return cdm.fingerprint(["person"])


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
class TestFiles:
    def test_a_missing_file_is_not_created(self, tmp_path, dialect):
        with pytest.raises(InputError, match="no database file"):
            fingerprint(Source(url=f"{dialect}:///{tmp_path}/absent.db"))
        assert not list(tmp_path.iterdir())

    def test_another_kind_of_file_is_refused(self, tmp_path, dialect):
        (tmp_path / "site.db").write_text("not a database" * 1000)
        with (
            open_cdm(Source(url=f"{dialect}:///{tmp_path}/site.db")) as cdm,
            pytest.raises(InputError, match=r"site\.db"),
        ):
            cdm.tables()

    def test_an_update_changes_the_fingerprint(self, tmp_path, dialect):
        path = tmp_path / "my site #1.db"
        source = execute(dialect, path, "CREATE TABLE person AS SELECT 1 AS person_id")
        before = fingerprint(source)
        execute(dialect, path, "UPDATE person SET person_id = 2")
        assert fingerprint(source) != before
        with open_cdm(source) as cdm:
            assert cdm.read("person", ["person_id"]).item() == 2

    def test_the_fingerprint_imports_nothing_heavy(self, tmp_path, dialect):
        source = execute(dialect, tmp_path / "site.db", "CREATE TABLE person (person_id int)")
        script = f"""
import sys
from omoptwin.config.source import Source
from omoptwin.sources.cdm import open_cdm
with open_cdm(Source(url={source.url!r}, vocabulary_path={str(tmp_path)!r})) as cdm:
    cdm.fingerprint(["person", "concept"])
print(sorted(sys.modules.keys() & {{"polars", "pyarrow", "sqlalchemy", "pandas"}}))"""
        assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_a_duckdb_view_follows_the_file_that_it_reads(tmp_path):
    pl.DataFrame({"person_id": [1]}).write_parquet(tmp_path / "p.parquet")
    source = execute(
        "duckdb", tmp_path / "site.db", f"CREATE VIEW person AS FROM '{tmp_path}/p.parquet'"
    )
    before = fingerprint(source)
    pl.DataFrame({"person_id": [2]}).write_parquet(tmp_path / "p.parquet")
    assert fingerprint(source) != before


def test_a_write_still_in_sqlites_log_changes_the_fingerprint(tmp_path):
    source = execute(
        "sqlite",
        tmp_path / "site.db",
        "PRAGMA journal_mode = wal; CREATE TABLE person (person_id int)",
    )
    before = fingerprint(source)
    with closing(sqlite3.connect(tmp_path / "site.db")) as writer:
        writer.executescript("INSERT INTO person VALUES (1)")
        assert fingerprint(source) != before


def test_any_other_database_is_fingerprinted_by_content(tmp_path):
    path = tmp_path / "site.db"
    execute(
        "sqlite", path, "CREATE TABLE person (person_id int); INSERT INTO person VALUES (1), (2)"
    )
    with closing(Generic(sa.create_engine(f"sqlite:///{path}"), "site")) as database:
        table = SqlTable(database, None, "person")
        before = database.stamp(table)
        execute("sqlite", path, "UPDATE person SET person_id = 3 - person_id")
        assert database.stamp(table) == before
        execute("sqlite", path, "UPDATE person SET person_id = 5 WHERE person_id = 1")
        assert database.stamp(table) != before


def test_sqlite_as_r_and_csv_imports_write_it(tmp_path):
    source = execute(
        "sqlite",
        tmp_path / "site.db",
        """CREATE TABLE MEASUREMENT (PERSON_ID TEXT, MEASUREMENT_DATE REAL,
            MEASUREMENT_DATETIME REAL, VALUE_AS_NUMBER NUMERIC);
        INSERT INTO MEASUREMENT VALUES ('1.0', 1580428800, 1580428861, ''),
            ('1', -86400, NULL, 0.1), ('1', 20200131, NULL, 3)""",
    )
    with open_cdm(source) as cdm:
        columns = ["measurement_date", "measurement_datetime", "value_as_number"]
        assert cdm.read("measurement", columns, {"person_id": [1]}).rows() == [
            (date(2020, 1, 31), datetime(2020, 1, 31, 0, 1, 1), None),
            (date(1969, 12, 31), None, 0.1),
            (date(2020, 1, 31), None, 3.0),
        ]
        assert cdm.count("measurement", by="person_id").rows() == [(1, 3)]


class Recorder(Database):
    """Keeps the queries that a server would be sent."""

    origin = "a server"
    schemas = tables = None

    def __init__(self):
        self.queries = []

    def columns(self, schema, table):
        return {"person_id": "integer", "drug_concept_id": "decimal", "sig": "text"}

    def fetch(self, query):
        self.queries.append(query)
        return iter(())


@pytest.mark.parametrize("dialect", [mssql.dialect(), oracle.dialect()], ids=["mssql", "oracle"])
def test_queries_compile_within_other_servers_limits(dialect):
    server = Recorder()
    table = SqlTable(server, "cdm", "drug_exposure")
    where = {
        "person_id": pl.Series(range(5000)),
        "drug_concept_id": pl.Series(range(1500)),
        "sig": pl.Series(["o'clock"]),
    }
    list(table.scan(list(where), where))
    list(table.tally(["sig"], where))
    assert table.is_empty()
    for query in server.queries:
        compiled = query.compile(dialect=dialect)
        state = compiled.construct_expanded_state()
        assert state.statement.startswith("SELECT")
        assert "cdm.drug_exposure" in state.statement
        assert "clock" not in state.statement
        assert len(state.parameters) <= 2100
        assert all(len(v) <= 1000 for v in compiled.params.values() if isinstance(v, list))
    assert len(server.queries) == 5


@pytest.mark.parametrize(
    ("url", "bare", "password"),
    [
        ("postgresql://me:a%40b@db:5432/omop", "postgresql://me@db:5432/omop", "a@b"),
        ("postgresql://me:a@b/c:d?@db/omop", "postgresql://me@db/omop", "a@b/c:d?"),
        ("postgresql://me@site.org:pw@db/omop", "postgresql://me@site.org@db/omop", "pw"),
        ("postgresql://db/omop?password=a+b&user=me", "postgresql://db/omop?user=me", "a b"),
        ("mssql+pyodbc://me@db/omop?driver=x&PWD=pw", "mssql+pyodbc://me@db/omop?driver=x", "pw"),
        ("postgresql://me@db:5432/omop?user=a@b", "postgresql://me@db:5432/omop?user=a@b", ""),
        ("duckdb:///C:/a@b.duckdb", "duckdb:///C:/a@b.duckdb", ""),
    ],
)
def test_the_password_moves_to_the_environment(url, bare, password):
    assert hide_password(url) == bare
    assert os.environ[VARIABLE] == password
    assert hide_password(bare) == bare
    assert os.environ[VARIABLE] == password


@given(st.text(min_size=1).filter(lambda text: "\0" not in text))
def test_any_password_that_sqlalchemy_writes_is_found(password):
    url = sa.URL.create("postgresql", "me", password, "db", 5432, "omop")
    assert split_password(url.render_as_string(False)) == ("postgresql://me@db:5432/omop", password)


@pytest.mark.parametrize(
    "url",
    [
        "mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
        "host=db password=hunter2",
        "me:hunter2@db/omop",
        "jdbc:postgresql://me:hunter2@db/omop",
    ],
)
def test_a_password_that_cannot_be_moved_is_refused(url):
    with pytest.raises(InputError, match=r"source\.url") as caught:
        hide_password(url)
    assert "hunter2" not in str(caught.value)


def test_an_unknown_driver_is_named():
    with pytest.raises(InputError, match="no driver for 'nosuch'"):
        fingerprint(Source(url="nosuch://me:hunter2@/omop"))
