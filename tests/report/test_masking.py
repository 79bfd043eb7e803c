from itertools import accumulate, combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omoptwin.attrition import Attrition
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
