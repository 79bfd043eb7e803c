"""CSV, Parquet, DuckDB, SQLite and PostgreSQL give the same answers."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from omoptwin.errors import InputError

BIG = 2**53 + 1


def test_tables_come_back_exactly(cdm, tables):
    assert cdm.tables() == sorted(tables)
    for name, frame in tables.items():
        assert cdm.columns(name) == set(frame.columns)
        assert_frame_equal(
            cdm.read(name, frame.columns), frame, check_row_order=False, check_exact=True
        )


def test_neighbouring_long_ids_and_negative_ids_stay_apart(cdm):
    found = cdm.read("measurement", ["measurement_id"], {"person_id": [BIG, -(2**63), -7, -7]})
    assert sorted(found["measurement_id"]) == [1, 3, 5]


def test_long_lists_are_anded(cdm):
    where = {"person_id": [*range(-100_000, 0), BIG, BIG - 1], "measurement_id": range(2, 3000)}
    assert sorted(cdm.read("measurement", ["measurement_id"], where)["measurement_id"]) == [2, 5]
    assert cdm.count("measurement", where=where).rows() == [(2,)]


@pytest.mark.parametrize("others", [0, 2500])
def test_text_in_a_list_is_only_ever_text(cdm, tables, others):
    for concept, name in tables["concept"].select("concept_id", "concept_name").rows():
        where = {"concept_name": [name, *map(str, range(others))]}
        assert cdm.read("concept", ["concept_id"], where).rows() == [(concept,)]
    assert cdm.read("concept", ["concept_id"], {"concept_code": ["NULL", "10", "250"]}).rows() == [
        (40,)
    ]


@pytest.mark.parametrize("ids", [[], [99]])
def test_no_match_gives_one_typed_frame(cdm, ids):
    (frame,) = cdm.batches("measurement", ["measurement_date"], {"person_id": ids}, ["range_low"])
    assert frame.schema == {"measurement_date": pl.Date, "range_low": pl.Float64}
    assert frame.is_empty()
    assert cdm.count("measurement", where={"person_id": ids}).rows() == [(0,)]


def test_an_absent_optional_column_is_null(cdm):
    frame = cdm.read("measurement", [], optional=["unit_concept_id"])
    assert frame.schema == {"unit_concept_id": pl.Int64}
    assert frame["unit_concept_id"].to_list() == [None] * 5


def test_counts(cdm):
    assert cdm.count("measurement").rows() == [(5,)]
    by_concept = cdm.count("measurement", by="measurement_concept_id")
    assert by_concept.rows() == [(None, 1), (0, 1), (10, 2), (20, 1)]
    assert cdm.count("concept", "standard_concept", {"concept_code": ["NA", "NULL"]}).rows() == [
        ("S", 2)
    ]
    assert [cdm.is_empty(table) for table in ("measurement", "death", "note")] == [
        False,
        True,
        True,
    ]


def test_one_table_can_be_read_while_another_streams(cdm):
    rows = sum(
        b.height + cdm.read("cohort", ["subject_id"]).height
        for b in cdm.batches("concept", ["concept_id"])
    )
    assert rows == 6


def test_what_is_lacking_is_named(cdm):
    with pytest.raises(InputError, match=r"no table drug_era in \S+"):
        cdm.read("drug_era", ["person_id"])
    with pytest.raises(InputError, match=r"(?i)measurement.* has no column range_low, range_high"):
        cdm.read("measurement", ["person_id", "range_low"], {"range_high": []})


def test_vocabulary_version_and_a_steady_fingerprint(cdm):
    assert cdm.vocabulary_version() == "v5 test"
    before = cdm.fingerprint(["measurement", "concept", "note"])
    cdm.read("measurement", ["person_id"])
    assert cdm.fingerprint(["note", "concept", "measurement"]) == before
