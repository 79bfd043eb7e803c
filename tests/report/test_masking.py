from itertools import accumulate, combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omoptwin.attrition import Attrition
from omoptwin.metrics.headcounts import people_apart, people_behind
from omoptwin.nn.columns import Categorical
from omoptwin.report.categories import record_categories
from omoptwin.report.findings import Findings, Rule, verdict
from omoptwin.report.masking import mask_attrition, mask_categories, mask_figures

MINIMUM = 5


@given(st.lists(st.integers(0, 12), min_size=1, max_size=12))
def test_no_small_cell_of_a_histogram_can_be_found_by_subtraction(counts):
    findings = Findings()
    findings.add("bins", "real", counts, x=np.arange(len(counts)), people=counts, partition="all")
    masked = mask_figures(findings.tables()["figures"], MINIMUM)
    shown = masked["value"].drop_nulls()
    assert not shown.is_between(1, MINIMUM - 1).any()
    assert not 0 < sum(counts) - shown.sum() < MINIMUM or sum(counts) < MINIMUM
    assert masked["masked"].sum() != 1 or shown.sum() == 0
    assert masked["masked"].any() == any(0 < count < MINIMUM for count in counts)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=10), st.integers(0, 30))
def test_no_small_exclusion_can_be_found_from_the_attrition(exclusions, left):
    flow = Attrition("people")
    for step, count in enumerate(reversed(list(accumulate(exclusions, initial=left)))):
        flow.remaining(f"Step {step}", count)
    masked = mask_attrition(flow.frame(), MINIMUM)
    shown = [0, *masked["value"].drop_nulls()]
    assert not any(0 < abs(a - b) < MINIMUM for a, b in combinations(shown, 2))
    assert masked["masked"][-1] == (0 < left < MINIMUM)


@pytest.mark.parametrize(
    ("value", "expected"),
    [(0.6, "usable"), (0.65, "use with care"), (np.nan, "use with care"), (0.71, "do not use")],
)
def test_the_worst_check_sets_the_verdict(value, expected):
    findings = Findings()
    findings.check(Rule("Size", 100, 10, "Enough.", "Few.", higher_is_better=True), 100)
    findings.check(Rule("AUC", 0.6, 0.7, "Alike.", "Unlike."), value)
    assert verdict(findings.tables()["checks"]) == expected


def test_a_masked_figure_loses_its_interval_too():
    findings = Findings()
    findings.add("mean", "real", [1, 2], low=0, high=3, people=[4, 5])
    masked = mask_figures(findings.tables()["figures"], MINIMUM)
    assert masked.select("value", "low", "high").rows() == [(None, None, None), (2, 0, 3)]
    assert "people" not in masked.columns and masked.schema["masked"] == pl.Boolean


def test_a_category_of_few_people_loses_its_name():
    rows = pl.DataFrame({"id": [1] * 9 + [2, 3, 4, 5, 6], "job": ["pilot"] * 9 + ["cook"] * 5})
    findings = Findings()
    record_categories(findings, [Categorical.fit(rows["job"])], rows, "id")
    findings.add("share", "real", 0, item=["job: cook", "job: pilot", "pilot"])
    findings.add("share", "real", 0, subset="job", item=["cook", "pilot"])
    found = findings.tables()
    assert mask_categories(found["figures"], found["categories"], MINIMUM)["item"].to_list() == [
        *("job: cook", "job: rare category 1", "pilot", "cook", "rare category 1")
    ]
    assert mask_categories(found["figures"], found["categories"], 1).equals(found["figures"])


def test_a_studys_flow_cannot_be_set_against_its_cohorts():
    cohort, study = Attrition("cohort entries"), Attrition("patients")
    cohort.remaining("People", 1014)
    study.remaining("Rows read", 1014)
    study.remaining("Within range", 1011)
    masked = mask_attrition(pl.concat([cohort.frame(), study.frame()]), MINIMUM)
    assert masked["value"].to_list() == [None, None, 1011]


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=2, max_size=6))
def test_linked_groups_hide_the_same_lines_and_each_keeps_its_small_cells(cells):
    findings, arms = Findings(), np.array(cells).T
    for name, counts in zip("AB", arms, strict=True):
        where = {"subset": name, "item": list("uvwxyz")[: len(cells)], "partition": name}
        findings.add("count", "real", counts, people=counts, linked=True, **where)
    first, second = mask_figures(findings.tables()["figures"], MINIMUM).partition_by("subset")
    assert first["masked"].equals(second["masked"])
    for shown, counts in zip((first, second), arms, strict=True):
        assert not 0 < counts.sum() - shown["value"].sum() < MINIMUM or counts.sum() < MINIMUM


def test_one_patients_dose_stands_behind_its_mean_and_its_correlations():
    patient = np.arange(300).repeat(10)
    dose, weight = 37.5 * (patient == 4), np.random.default_rng(0).normal(80, 9, 3000)
    assert (people_apart(dose, patient), people_apart(weight, patient)) == (1, 300)
    assert people_behind(np.c_[dose, weight], patient).tolist() == [[1, 1], [1, 300]]
