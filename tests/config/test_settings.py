from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from projects import REPOSITORY

from omoptwin.config.load import load_project
from omoptwin.config.reference import generated
from omoptwin.errors import InputError
from omoptwin.splits import position, split

LAB = (
    "source: {path: cdm}\nstudies:\n  glucose:\n    kind: labs\n    measurement: {loinc: 2345-7}\n"
)


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
    return load_project([tmp_path / "config.yaml"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sead: 2", "unknown setting 'sead'. Did you mean 'seed'?"),
        (LAB + "    lenght: 5", "studies.glucose: unknown setting 'lenght'. Did you mean 'length'"),
        (LAB + "    length: ten", "studies.glucose.length: should be a valid integer"),
        (LAB + "    drugs: {level: atc2}", "studies.glucose.drugs.level: should be 'rxnorm', "),
        (LAB + "    id: stay", "'id' needs 'data'"),
        (LAB + "  glucose: {}", "line 6: 'glucose' is set twice"),
        (LAB.replace("labs", "lab"), "unknown kind 'lab'. Did you mean 'labs'?"),
        (LAB.replace("    kind: labs\n", ""), "say which 'kind'"),
        (LAB.replace("source: {path: cdm}", ""), "add a 'source' section"),
        (LAB.replace("glucose", "../up"), "rename '../up'"),
        (LAB.replace("glucose", "index"), "that name is taken"),
        ("source:\n\tpath: cdm", "line 2: .* Indent with spaces"),
        ("source: {path: a, url: b}", "exactly one of"),
        ("- seed", "must hold settings"),
        ("", "must hold settings"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as raised:
        load(tmp_path, text)
    assert "\n" not in str(raised.value)


def test_a_syntax_error_does_not_quote_a_password(tmp_path):
    with pytest.raises(InputError) as raised:
        load(tmp_path, 'source: {url: "postgresql://me:secret@db/omop}')
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_windows_saves_it(tmp_path, encoding):
    assert load(tmp_path, LAB.replace("\n", "\r\n"), encoding) == load(tmp_path, LAB)


def test_choices_take_any_letter_case(tmp_path):
    project = load(tmp_path, f"effort: Quick\n{LAB}    drugs: {{level: ATC3}}")
    assert (project.effort, project.studies["glucose"].drugs.level) == ("quick", "atc3")


def test_codes_and_words_stay_as_written(tmp_path):
    text = (
        "studies: {s: {kind: labs, data: d.csv, id: no, time: t, value: 010, where: {c: 250.00}}}"
    )
    study = load(tmp_path, text).studies["s"]
    assert (study.id, study.value, study.where) == ("no", "010", {"c": ["250.00"]})


def test_the_schema_and_the_reference_are_current():
    for path, text in generated().items():
        assert (REPOSITORY / path).read_text() == text, "Run `make reference`"


def test_the_templates_commented_studies_are_valid(tmp_path):
    text = (REPOSITORY / "src/omoptwin/config/template.yaml").read_text()
    head, studies = text.split("studies:\n")
    lines = [line for line in studies.splitlines() if not line.endswith("?")]
    opened = "\n".join(
        line.replace("  # ", "  ", 1) if line[:3] == "  #" else line for line in lines
    )
    assert len({s.kind for s in load(tmp_path, f"{head}studies:\n{opened}").studies.values()}) == 5
    assert load_project([REPOSITORY / Path("config.yaml")]).source.demo


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, unique=True), st.integers(0, 99))
def test_a_refresh_moves_nobody(ids, seed):
    places = position(pl.Series(ids), seed)
    refreshed = pl.Series(["new", *map(str, reversed(ids))])
    assert position(refreshed, seed)[:0:-1].tolist() == places.tolist()


def test_splits_have_their_shares_and_differ_by_seed():
    ids = pl.Series(np.arange(50_000) + 2**60)
    shares = dict(split(ids, 1, validation=0.1, test=0.3).value_counts(normalize=True).rows())
    assert shares == pytest.approx({"train": 0.6, "validation": 0.1, "test": 0.3}, abs=0.01)
    assert abs(np.corrcoef(position(ids, 1), position(ids, 2))[0, 1]) < 0.02
