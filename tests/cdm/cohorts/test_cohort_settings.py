from pathlib import Path

import pytest
from pydantic import ValidationError

from omoptwin.config.cohorts import Cohort

SET = {"concept_ids": 1}
ILL = {"condition": SET}


@pytest.mark.parametrize(
    "window", [[0, 1], [-5, "any"], [-5, "end"], ["end-9", 0], [-5, "start+1"]]
)
def test_no_baseline_window_passes_the_index_date(window):
    late = ILL | {"window": window}
    for settings in (
        *({key: {"x": late}} for key in ("features", "require", "exclude")),
        {"prevalent": {"window": window}},
        {"visits": ILL | {"dropout_after": 9, "measures": {"x": late}}},
    ):
        with pytest.raises(ValidationError, match="cannot pass the index date"):
            Cohort.model_validate({"entry": ILL} | settings)


@pytest.mark.parametrize(
    "cohort",
    [
        "definition.json",
        {"entry": {"file": "definition.JSON"}},
        {"ConceptSets": [], "PrimaryCriteria": {}},
        {"entry": {"PrimaryCriteria": {}}},
        {"entry": ILL, "InclusionRules": []},
    ],
)
def test_atlas_json_is_refused_whole(cohort):
    with pytest.raises(ValidationError, match="Generate the cohort in ATLAS"):
        Cohort.model_validate(cohort)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"entry": ILL | {"drug": SET}}, "exactly one of"),
        ({"entry": {"table": "cohort", "during": SET}}, "'during' does not go with"),
        ({"features": {"x": {"condition": {"concept_ids": 0}}}}, "concept 0"),
        ({"features": {"x": ILL | {"window": [0, -5]}}}, "ends before it starts"),
        ({"features": {"x": ILL | {"window": ["1 year", 0]}}}, "is no day"),
        ({"features": {"x": ILL | {"value": "last"}}}, "'value' needs 'measurement'"),
        ({"features": {"x": ILL | {"at_least": 0}}}, "'at_least' needs 'measurement'"),
        ({"features": {"x": {"measurement": SET, "unit_factors": {1: 2}}}}, "needs 'unit_conc"),
        ({"features": {"x": {"person": "age", "window": [-9, 0]}}}, "takes no 'window'"),
        ({"features": {"index_date": "age"}}, "two columns would be named"),
        ({"outcomes": {"x": ILL | {"time": "x"}}}, "two columns would be named"),
        ({"outcomes": {"x": ILL}}, "a 'window' with a last day"),
        ({"outcomes": {"x": ILL | {"window": [-1, 9]}}}, "cannot start before"),
        ({"treatments": {"x": ILL | {"window": [0, "any"]}}}, "needs a last day"),
        ({"occurrence": "every", "visits": ILL | {"dropout_after": 9}}, "each person once"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(ValidationError, match=message):
        Cohort.model_validate({"entry": ILL} | settings)


def test_a_cohort_lists_what_it_reads():
    labels = {"file": "review.csv", "columns": "case"}
    cohort = Cohort.model_validate({"entry": {"file": "atlas.csv"}, "labels": labels})
    assert cohort.files() == [Path("atlas.csv"), Path("review.csv")]
    more = Cohort.model_validate({"entry": ILL | {"during": SET}, "prevalent": {"domains": "drug"}})
    added = set(more.tables()) - set(cohort.tables())
    assert added == {"condition_occurrence", "visit_occurrence", "drug_exposure"}
    assert "mine" in Cohort.model_validate({"entry": {"table": "mine"}}).tables()
