"""Folders of CDM files, with the faults that users of other OHDSI tools have reported."""

import gzip
import os
import re
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest

from omoptwin.config.source import Source
from omoptwin.errors import InputError
from omoptwin.sources.cdm import open_cdm


@pytest.fixture
def folder(tmp_path):
    def opened(files, **settings):
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pl.DataFrame):
                content.write_parquet(path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_cdm(Source(path=tmp_path, **settings)) as cdm:
            return cdm

    return opened


def values(cdm, table, column):
    return cdm.read(table, [column])[column].to_list()


def test_athenas_quotes_are_text_and_lose_no_row(folder):
    written = ['"Unmatched', '5" x 3" pad', '"Old, ""wrapped"" name"', '"A" or "B"', 'ends"']
    rows = "".join(f"{i}\t{name}\tDrug\n" for i, name in enumerate(written))
    cdm = folder({"CONCEPT.csv": "concept_id\tconcept_name\tdomain_id\n" + rows})
    written[2] = 'Old, "wrapped" name'
    assert values(cdm, "concept", "concept_name") == written


def test_a_stray_quote_that_would_swallow_rows_is_refused(folder):
    cdm = folder({"note.csv": 'note_id,note_text\n1,ok\n2,"oops\n3,lost\n4,"also\n5,ok\n'})
    with pytest.raises(InputError, match="quote on line 3"):
        values(cdm, "note", "note_id")


def test_a_cut_off_file_is_refused(folder):
    whole = "person_id,year_of_birth,race_concept_id\n" + "".join(
        f"{i},1950,0\n" for i in range(900)
    )
    cdm = folder({"person.csv": whole[:-5], "death.csv.gz": gzip.compress(whole.encode())[:-40]})
    with pytest.raises(InputError, match="row 901 has 2 fields where 3"):
        values(cdm, "person", "person_id")
    with pytest.raises(InputError, match=r"death\.csv\.gz cannot be read"):
        values(cdm, "death", "person_id")


def test_only_an_empty_name_or_code_is_null(folder):
    header = "concept_id,concept_name,concept_code,vocabulary_id,invalid_reason\n"
    cdm = folder({"concept.csv": header + "1,NA,NA,None,NA\n2,,007,NULL,D\n"})
    assert cdm.read("concept", header.strip().split(",")).rows() == [
        (1, "NA", "NA", "None", None),
        (2, None, "007", "NULL", "D"),
    ]


def test_dates_in_every_form(folder):
    written = [
        "20200131",
        "2020-01-31",
        "2020-01-31 00:00:00.000",
        "2020-1-31T23:00:00-05:00",
        "31-JAN-20",
        "31JAN2020:10:00:00",
        "1/31/2020 11:59 PM",
        "00010101",
        "0017-03-01",
        "NULL",
    ]
    cdm = folder(
        {
            "concept.csv": "concept_id,valid_start_date\n"
            + "".join(f"1,{day}\n" for day in written),
            "death.parquet": pl.DataFrame({"death_date": [20200131, 20991231]}),
        }
    )
    assert values(cdm, "concept", "valid_start_date") == [date(2020, 1, 31)] * 7 + [
        date(1, 1, 1),
        date(17, 3, 1),
        None,
    ]
    assert values(cdm, "death", "death_date") == [date(2020, 1, 31), date(2099, 12, 31)]


@pytest.mark.parametrize(
    "day", ["2020-02-30", "soon", "43832", "01/02/2020", "01-02-03", "1-JAN-67"]
)
def test_an_unreadable_or_ambiguous_date_names_file_and_column(folder, day):
    cdm = folder({"death.csv": f"person_id,death_date\n1,{day}\n"})
    with pytest.raises(InputError, match=r"death\.csv: column 'death_date'"):
        values(cdm, "death", "death_date")


def test_rows_that_are_filtered_out_still_settle_the_spelling(folder):
    text = "person_id;measurement_date;value_as_number\n1;01/02/2020;1,234\n2;25/02/2020;0,5\n"
    frame = folder({"measurement.csv": text}).read(
        "measurement", ["measurement_date", "value_as_number"], {"person_id": [1]}
    )
    assert frame.rows() == [(date(2020, 2, 1), 1.234)]


def test_names_match_in_any_case_but_never_ambiguously(folder):
    cdm = folder(
        {
            "Person.CSV": "PERSON_ID,Year_Of_Birth,year_of_birth\n1,2,3\n",
            "death.csv": "person_id\n1\n",
            "DEATH.parquet": pl.DataFrame({"person_id": [1]}),
        }
    )
    assert values(cdm, "person", "person_id") == [1]
    with pytest.raises(InputError, match="both 'Year_Of_Birth' and 'year_of_birth'"):
        values(cdm, "person", "year_of_birth")
    with pytest.raises(InputError, match=r"both DEATH\.parquet and death\.csv"):
        cdm.has("death")


def test_ids_written_as_floats_are_exact(folder):
    cdm = folder({"person.csv": "person_id\n9007199254740993.0\n-5\n1e+05\n"})
    assert values(cdm, "person", "person_id") == [2**53 + 1, -5, 100_000]


@pytest.mark.parametrize(
    "files",
    [
        {"person.csv": "person_id\n1.23457E+18\n"},
        {"person.csv": "person_id\n1.5\n"},
        {"person.csv": "person_id\n9223372036854775808\n"},
        {"person.parquet": pl.DataFrame({"person_id": [2.0**60]})},
        {"person.parquet": pl.DataFrame({"person_id": pl.Series([2**63], dtype=pl.UInt64)})},
    ],
)
def test_a_rounded_id_is_refused_and_not_shown(folder, files):
    with pytest.raises(InputError, match="exact 64-bit") as caught:
        values(folder(files), "person", "person_id")
    assert re.search(r"shaped like '[9.Ee+]+'", str(caught.value))


def test_parquet_types_of_other_writers(folder):
    moment = pl.Series([datetime(2020, 1, 31, 23)]).dt.replace_time_zone("America/New_York")
    frame = pl.DataFrame(
        {
            "person_id": pl.Series([7], dtype=pl.Int8),
            "measurement_id": [Decimal(2**53 + 1)],
            "measurement_date": moment,
            "value_as_number": pl.Series([1.2], dtype=pl.Float32),
            "range_low": [None],
            "unit_source_value": pl.Series(["mg"], dtype=pl.Categorical),
        }
    )
    read = folder({"measurement.parquet": frame}).read(
        "measurement", frame.columns, {"person_id": [7, 2**40]}
    )
    assert read.rows() == [(7, 2**53 + 1, date(2020, 1, 31), 1.2, None, "mg")]


@pytest.mark.parametrize("stored", ["discharge_to_concept_id", "discharged_to_concept_id"])
@pytest.mark.parametrize("asked", ["discharge_to_concept_id", "discharged_to_concept_id"])
def test_either_cdm_version_answers_to_either_name(folder, stored, asked):
    cdm = folder({"visit_occurrence.csv": f"{stored},local_extra_id\n8536,not a number\n"})
    assert values(cdm, "visit_occurrence", asked) == [8536]
    assert cdm.count("visit_occurrence").item() == 1


def test_parts(folder):
    cdm = folder(
        {
            "person_001.csv": "person_id,x\n1,a\n",
            "person_002.csv.gz": gzip.compress(b"X;PERSON_ID\nb;2\n"),
            "person_backup.csv": "person_id\n9\n",
            "measurement/measurement_concept_id=5/part-0.snappy.parquet": pl.DataFrame(
                {"person_id": [1]}
            ),
            "measurement/measurement_concept_id=6/part-0.snappy.parquet": pl.DataFrame(
                {"person_id": [2.0]}
            ),
            "measurement/_SUCCESS": "",
            "death.parquet/0.parquet": pl.DataFrame({"person_id": [3]}),
            "note.csv": "",
        }
    )
    assert values(cdm, "person", "person_id") == [1, 2]
    assert cdm.read("measurement", ["person_id"], {"measurement_concept_id": [6]}).rows() == [(2,)]
    assert values(cdm, "death", "person_id") == [3]
    assert cdm.is_empty("note")


@pytest.mark.parametrize(
    "names",
    [
        ["person.csv", "person_2.csv"],
        ["person_1.csv", "person_1.csv.gz"],
        ["person_20240101.csv", "person_2024-06-01.csv"],
        ["person/1.csv", "person/2.parquet"],
        ["person/1.csv", "person/1.csv.gz"],
        ["person/1.parquet", "person/_delta_log/0.json"],
    ],
)
def test_what_may_be_two_copies_is_refused(folder, names):
    with pytest.raises(InputError, match=r"Keep one|Delta"):
        folder(dict.fromkeys(names, "person_id\n1\n")).has("person")


def test_a_download_replaces_and_an_extract_adds(folder, tmp_path):
    files = {
        "concept.csv": "concept_id,concept_name\n1,own\n2,own\n",
        "concept_ancestor.csv": "ancestor_concept_id\n7\n",
        "athena/CONCEPT.csv": "concept_id\tconcept_name\n3\tathena\n",
        "athena/CONCEPT_CPT4.csv": "concept_id\tconcept_name\n4\t\n",
        "atc/CONCEPT_ATC.csv": "concept_id,concept_name\n2,atc\n5,atc\n",
    }
    cdm = folder(files, vocabulary_path=tmp_path / "athena")
    assert values(cdm, "concept", "concept_id") == [3]
    assert values(cdm, "concept_ancestor", "ancestor_concept_id") == [7]
    cdm = folder({}, vocabulary_path=tmp_path / "atc")
    assert sorted(cdm.read("concept", ["concept_id", "concept_name"]).rows()) == [
        (1, "own"),
        (2, "atc"),
        (5, "atc"),
    ]
    assert cdm.count("concept", "concept_name").rows() == [("atc", 2), ("own", 1)]


def test_the_fingerprint_sees_a_new_table_and_an_older_copy(folder, tmp_path):
    seen = [
        folder({}).fingerprint(["person"]),
        folder({"person.csv": "person_id\n1\n"}).fingerprint(["person"]),
    ]
    assert folder({"note.csv": "note_id\n"}).fingerprint(["person"]) == seen[-1]
    cdm = folder({"person.csv": "person_id\n2\n"})
    os.utime(tmp_path / "person.csv", (0, 0))
    assert len({*seen, cdm.fingerprint(["person"])}) == 3


@pytest.mark.parametrize(
    "name",
    ["gibleed", "mimic_iv_demo", "mimic_iv_demo_measurement", "omop_lite_100", "synthea27nj"],
)
def test_every_public_table_loads_with_all_its_rows(public_data, name):
    path = public_data / "omop" / name
    with open_cdm(Source(path=path)) as cdm:
        assert cdm.tables()
        for table in cdm.tables():
            (file,) = (f for f in path.iterdir() if f.name.lower().split(".")[0] == table)
            with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as lines:
                rows = sum(1 for _ in lines) - 1
            expected = 1 if table == "cdm_source" else rows  # Its description has line breaks.
            assert cdm.read(table, sorted(cdm.columns(table))).height == expected, table


def test_mimic_with_the_atc_extract(public_data):
    mimic = public_data / "omop/mimic_iv_demo"
    with open_cdm(Source(path=mimic)) as cdm:
        people = cdm.read("person", ["person_id"])["person_id"]
        assert (people.n_unique(), (people < 0).sum()) == (100, 47)
        assert cdm.vocabulary_version() == "v5.0 10-SEP-20"
        with pytest.raises(InputError, match=r"no table concept .*vocabulary_path.*2b_concept"):
            cdm.count("concept")
    with open_cdm(Source(path=mimic, vocabulary_path=public_data / "vocab/atc_rxnorm")) as cdm:
        assert cdm.read(
            "concept", ["concept_id", "invalid_reason"], {"concept_code": ["A10BA02"]}
        ).rows() == [(21600747, None)]
        assert cdm.count("concept_relationship").item() == 5428
