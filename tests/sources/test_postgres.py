import itertools
import traceback
from datetime import date, datetime

import polars as pl
import pytest

from omoptwin.config.source import Source
from omoptwin.errors import InputError
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.password import hide_password
from omoptwin.sources.table import write_table

NUMBERS = itertools.count()


@pytest.fixture
def site(postgres):
    """A source on a new schema, in which the owner's statements run."""
    schema = f"Site {next(NUMBERS)}"
    postgres.owner.execute(f'CREATE SCHEMA "{schema}"; SET search_path = "{schema}"')
    return Source(url=postgres.url, schema=schema.lower())


def fingerprint(source, table="measurement"):
    with open_cdm(source) as cdm:
        return cdm.fingerprint([table])


def test_numeric_keeps_its_digits_after_rows_that_have_few(postgres, site):
    postgres.owner.execute("""
        CREATE TABLE measurement (person_id numeric, value_as_number numeric, range_low real);
        INSERT INTO measurement SELECT 1, NULL FROM generate_series(1, 300);
        INSERT INTO measurement SELECT 1, 1.2 FROM generate_series(1, 300);
        INSERT INTO measurement VALUES (9007199254740993, 1.2345, 0.1), (2.0, 'NaN', 'Infinity')""")
    with open_cdm(site) as cdm:
        frame = cdm.read(
            "measurement",
            ["person_id", "value_as_number", "range_low"],
            {"person_id": [2, 2**53 + 1]},
        )
        assert frame.sort("person_id").rows() == [(2, None, None), (2**53 + 1, 1.2345, 0.1)]
        assert cdm.count("measurement", "person_id").rows() == [(1, 600), (2, 1), (2**53 + 1, 1)]


def test_loosely_typed_columns(postgres, site):
    postgres.owner.execute("""
        CREATE TABLE "MEASUREMENT" ("Person_Id" text, measurement_date integer, "x%y" uuid,
            measurement_datetime timestamptz, unit_source_value char(9));
        INSERT INTO "MEASUREMENT" VALUES ('5.0', 20200131, NULL, '2020-01-31 23:30-05', 'mg')""")
    url = site.url + "?options=-c%20TimeZone%3DAmerica/New_York"
    with open_cdm(site.model_copy(update={"url": url})) as cdm:
        columns = ["measurement_date", "measurement_datetime", "x%y"]
        frame = cdm.read("measurement", columns, {"person_id": [5], "unit_source_value": ["mg"]})
    assert frame.rows() == [(date(2020, 1, 31), datetime(2020, 1, 31, 23, 30), None)]


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE TABLE measurement (person_id int, value_as_number numeric)",
        """CREATE TABLE stored (person_id int, value_as_number numeric);
        CREATE VIEW measurement AS SELECT * FROM stored""",
        """CREATE TABLE measurement (person_id int, value_as_number numeric)
            PARTITION BY HASH (person_id);
        CREATE TABLE part PARTITION OF measurement FOR VALUES WITH (MODULUS 1, REMAINDER 0)""",
    ],
    ids=["table", "view", "partitioned"],
)
def test_the_fingerprint_sees_every_change(postgres, site, definition):
    seen = [fingerprint(site)]
    for change in (
        definition,
        "INSERT INTO measurement VALUES (1, 5), (2, 6)",
        "UPDATE measurement SET value_as_number = 11 - value_as_number",
        "DELETE FROM measurement WHERE person_id = 1",
        "ALTER TABLE measurement RENAME value_as_number TO range_low",
    ):
        postgres.owner.execute(change)
        seen.append(fingerprint(site))
    assert len(set(seen)) == len(seen)
    postgres.owner.execute("VACUUM FREEZE " + ("stored" if "VIEW" in definition else "measurement"))
    assert fingerprint(site) == seen[-1]


def test_the_fingerprint_sees_a_rewrite_and_a_refresh(postgres, site):
    postgres.owner.execute("""
        CREATE TABLE measurement AS SELECT 1 AS person_id, 1.25 AS value_as_number;
        CREATE MATERIALIZED VIEW person AS SELECT * FROM measurement""")
    before = fingerprint(site), fingerprint(site, "person")
    postgres.owner.execute("ALTER TABLE measurement ADD range_low int DEFAULT 1")
    added = fingerprint(site)
    postgres.owner.execute("ALTER TABLE measurement DROP range_low, ADD range_low int DEFAULT 2")
    assert len({before[0], added, fingerprint(site)}) == 3
    postgres.owner.execute("UPDATE measurement SET person_id = 2; REFRESH MATERIALIZED VIEW person")
    assert fingerprint(site, "person") != before[1]


def test_a_release_marker_stands_for_the_cdm_but_not_for_cohorts(postgres, site):
    site = site.model_copy(update={"release_marker": "cdm_source"})
    with pytest.raises(InputError, match="release_marker"):
        fingerprint(site)
    postgres.owner.execute("""
        CREATE TABLE cdm_source AS SELECT date '2020-01-01' AS cdm_release_date, 'x' AS load_id;
        CREATE TABLE measurement (person_id int); CREATE TABLE cohort (subject_id int)""")
    before = fingerprint(site), fingerprint(site, "cohort")
    postgres.owner.execute("INSERT INTO measurement VALUES (1); INSERT INTO cohort VALUES (1)")
    assert fingerprint(site) == before[0]
    assert fingerprint(site, "cohort") != before[1]
    postgres.owner.execute("UPDATE cdm_source SET cdm_release_date = '2020-02-01'")
    assert fingerprint(site) != before[0]


def test_nothing_is_written_even_with_the_right_to(postgres, site):
    postgres.owner.execute("""
        CREATE SEQUENCE visits; GRANT ALL ON visits TO reader;
        CREATE VIEW person AS SELECT nextval('visits') AS person_id""")
    with open_cdm(site) as cdm, pytest.raises(InputError, match="read-only transaction"):
        cdm.read("person", ["person_id"])


@pytest.mark.parametrize("where", [{}, {"measurement_concept_id": range(100)}])
def test_a_dropped_connection_leaves_no_extract(postgres, site, tmp_path, where):
    postgres.owner.execute("""
        CREATE VIEW measurement AS SELECT generate_series(1, 100000) AS person_id,
            1 AS measurement_concept_id, repeat('x', 1000) AS value_source_value""")

    def interrupted(batches):
        yield next(batches)
        postgres.owner.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'reader'"
        )
        yield from batches

    with open_cdm(site) as cdm:
        batches = cdm.batches("measurement", ["person_id", "value_source_value"], where)
        with pytest.raises(InputError, match="Cannot read postgresql"):
            write_table(interrupted(batches), tmp_path / "extract.parquet")
        assert not list(tmp_path.iterdir())
        assert not cdm.is_empty("measurement")


def test_a_stream_can_be_abandoned(postgres, site):
    postgres.owner.execute(
        "CREATE VIEW note AS SELECT generate_series(1, 100000) AS note_id, "
        "repeat('x', 1000) AS note_text"
    )
    with open_cdm(site) as cdm:
        assert next(cdm.batches("note", ["note_id", "note_text"])).height < 100_000
        assert cdm.read("note", ["note_id"], {"note_id": [7]}).equals(
            pl.DataFrame({"note_id": [7]})
        )


def test_the_password_comes_from_the_environment(postgres):
    url = hide_password(postgres.url)
    assert "s3cret" not in url
    with open_cdm(Source(url=url, schema="cdm")) as cdm:
        assert cdm.has("measurement")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reader:", "reader:wrong", "authentication failed.*OMOPTWIN_PASSWORD"),
        ("/postgres", "/absent", '"absent" does not exist'),
        ("/postgres", "/postgres?nonsense=1", "nonsense"),
    ],
)
def test_no_error_holds_the_password(postgres, old, new, message):
    source = Source(url=postgres.url.replace(old, new))
    with pytest.raises(InputError, match=message) as caught, open_cdm(source) as cdm:
        cdm.tables()
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_schema_and_a_forbidden_table_are_named(postgres, site):
    with (
        open_cdm(Source(url=postgres.url, schema="vocabs")) as cdm,
        pytest.raises(InputError, match="Did you mean 'vocab'"),
    ):
        cdm.tables()
    postgres.owner.execute("CREATE TABLE person (person_id int); REVOKE ALL ON person FROM reader")
    with (
        open_cdm(site) as cdm,
        pytest.raises(InputError, match="permission denied for table person"),
    ):
        cdm.read("person", ["person_id"])
