from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from omoptwin.config.journeys import Journeys
from omoptwin.errors import InputError


def counts(ready):
    return dict(ready.context["attrition"].select("step", "count").rows())


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_row_order_changes_nothing_even_where_rows_conflict(kit, seed):
    rows = kit.trial(60, 0)
    conflicting = rows.head(40).with_columns(marker=9.0, age=20.0, status=pl.lit("withdrew"))
    rows = pl.concat([rows, conflicting])
    shuffled = rows.sample(fraction=1, shuffle=True, seed=seed)
    assert_frame_equal(*(kit.prepared(own)[1].training["visits"] for own in (rows, shuffled)))


def test_every_exclusion_and_guess_is_counted(kit):
    rows = kit.trial(60, 0)
    extra = [
        {"id": None, "day": 0},
        {"id": 1, "day": 0, "age": 50.0, "marker": 1.0},
        {"id": 1, "day": 0, "marker": 2.0, "score": 7},
        {"id": 1, "day": 0, "marker": 9.0},
        {"id": 1, "day": 5, "age": 51.0},
        {"id": 1, "day": None, "status": "withdrew"},
        {"id": 2, "day": None},
    ]
    ready = kit.prepared(pl.concat([rows, pl.DataFrame(extra, rows.schema)]))[1]
    found, n = counts(ready), rows.height
    steps = ready.context["attrition"].filter(flow="Visits", kind="remaining")
    assert steps["count"].to_list() == [n + 7, n + 6, n + 4, n + 2]
    assert (found["In the table"], found["With a visit"]) == (62, 61)
    assert found["'age' differs from the patient's first value, which is used"] == 1
    assert found["No measure has a value; counted as attended"] == 1
    own = ready.training["visits"].filter(id=1).select("day", "age", "marker", "score", "status")
    assert own.rows() == [(0, 50, 2, 7, "withdrew"), (5, 50, None, None, "withdrew")]


def test_the_ending_is_the_last_one_given_even_on_a_row_without_a_time(kit):
    rows = kit.trial(60, 0)
    last = pl.col("day") == pl.col("day").max().over("id")
    running = rows.with_columns(status=pl.when(last).then("status").otherwise(pl.lit("active")))
    closing = rows.filter(last).select("id", "status")
    apart = pl.concat([rows.with_columns(status=pl.lit("active")), closing], how="diagonal")
    for spelled in (running, apart):
        assert kit.prepared(spelled)[1].training["visits"]["status"].equals(rows["status"])


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"measures": ["markr"]}, "Did you mean 'marker'"),
        ({}, {"dropout": {"column": "status", "values": "toxicty"}}, "Did you mean 'toxicity'"),
        ({}, {"dropout": {"column": "status", "values": ["toxicity", "withdraw"]}}, "'withdrew'"),
        ({}, {"types": {"day": "continuous"}}, "unused column 'day'"),
        ({}, {"show": ["nobody"]}, "'show' names an id"),
        ({"day": pl.format("Week {}", "day")}, {}, "'day' must hold numbers"),
        ({"day": float("inf")}, {}, "'day' must hold numbers"),
        ({"id": pl.int_range(pl.len())}, {}, "patients with a second visit"),
        ({"id": 1, "day": pl.int_range(pl.len())}, {}, "more than 500 visits"),
        ({"marker": pl.lit(None, pl.Float64)}, {}, "'marker' is empty"),
        ({"age": date(2020, 1, 1)}, {}, "'age' holds dates"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kit, change, settings, message):
    with pytest.raises(InputError, match=message):
        kit.prepared(kit.trial(150, 0).with_columns(**change), **settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"static": ["Marker"]}, "named twice"),
        ({"static": ["status"]}, "named twice"),
        ({"dropout": {"column": "status", "values": [""]}}, "empty cell cannot mean"),
        ({"measures": ["replicate"]}, "rename yours"),
        ({"dropout": {"column": "status", "values": [1], "ongoing": [1]}}, "cannot mean both"),
    ],
)
def test_contradictory_settings_are_refused(kit, change, message):
    with pytest.raises(ValidationError, match=message):
        Journeys.model_validate(kit.SETTINGS | change)


@pytest.mark.parametrize("during", ["active", "zealous", None])
def test_an_ending_dated_on_the_last_visit_is_kept(kit, during):
    rows = kit.trial(60, 0)
    closing = rows.unique("id", keep="last").select("id", "day", "status")
    running = rows.with_columns(status=pl.lit(during, pl.String))
    dropout = kit.SETTINGS["dropout"] | {"ongoing": during or []}
    ready = kit.prepared(pl.concat([running, closing], how="diagonal"), dropout=dropout)[1]
    assert ready.training["visits"]["status"].equals(rows["status"])
    overruled = counts(ready).get("'status' gives way to another ending at the same time")
    assert overruled == (60 if during else None)


def test_a_static_value_from_a_later_visit_is_not_known_at_the_first(kit):
    rows = kit.trial(60, 0)
    extra = [
        *({"id": 1, "day": day, "age": age} for day, age in enumerate([None, None, 5.0])),
        *({"id": 2, "day": day, "age": age} for day, age in [(0, None), (1, 8.0), (None, 7.0)]),
    ]
    ready = kit.prepared(pl.concat([rows, pl.DataFrame(extra, rows.schema)]))[1]
    ages = ready.training["visits"].filter(pl.col("id").is_in([1, 2]))["age"]
    assert ages.to_list() == [None, None, None, 7, 7]
    assert counts(ready)["'age' is given only after the first visit, and is not used"] == 2
