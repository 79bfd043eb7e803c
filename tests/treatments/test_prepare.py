import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from omoptwin.demo.planted import confounded_stays
from omoptwin.errors import InputError

ROWS = confounded_stays(200, 0)


def blank(name, rows):
    return pl.when(~pl.col("id").is_in(list(rows))).then(name)


@pytest.mark.parametrize("id", ["id", None])
def test_row_order_changes_nothing(study, id):
    rows = ROWS.with_columns(pl.col("^x.$").sign())
    first, second = (
        study(r, id=id).prepared.training for r in (rows, rows.sample(200, shuffle=True, seed=1))
    )
    for name, table in first.items():
        assert_frame_equal(table, second[name])
    assert first["people"]["key"].is_unique().all()


def test_every_exclusion_is_counted(study):
    rows = ROWS.with_columns(
        blank("outcome", range(10)),
        blank("active", range(10, 15)),
        blank("x0", range(100)),
        blank("x1", range(15, 22)),
        blank("x2", range(15, 18)),
        x6=1,
    )
    made = study(pl.concat([rows, rows[-2:]]))
    assert list(made.steps().values()) == [202, 202, 200, 190, 90, 185, 182, 182]
    assert made.prepared.training["features"].columns == ["x1", "x2", "x3", "x4", "x5"]


def test_spellings_of_treatments_and_outcomes(study):
    rows = ROWS.with_columns(
        active=pl.when("active").then(pl.lit("Steady")).otherwise(pl.lit("None")),
        inert=pl.when("inert").then(pl.lit("Y")).otherwise(pl.lit("n")),
        outcome=pl.col("outcome") * (1 + pl.col("id") % 3),
    )
    spelled = study(rows, untreated_values="none", event_values=[1, 2, 3]).prepared.training
    for name in ("treatments", "people"):
        assert_frame_equal(spelled[name], study(ROWS).prepared.training[name])


def test_a_reference_range_includes_its_ends(study):
    rows = ROWS.with_columns(x0=pl.Series([134, 135, 145, 146, None] * 40))
    training = study(rows, reference_ranges={"x0": (135, 145)}).prepared.training
    bands = dict(zip(training["people"]["key"], training["features"]["x0"], strict=True))
    assert [bands[key] for key in range(5)] == ["low", "normal", "normal", "high", None]


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"id": pl.col("id") // 2}, {}, "one row per patient"),
        ({"active": pl.col("id") % 3}, {}, "untreated_values"),
        ({"outcome": pl.col("id") % 4}, {}, "event_values"),
        ({"outcome": pl.col("id") < 3}, {}, "at least 5 patients with the event"),
        ({"outcome": pl.lit(2.5)}, {"types": {"outcome": "continuous"}}, "does not vary"),
        ({}, {"event_values": "dead"}, "has no value 'dead'"),
        ({}, {"features": "lab_*"}, "no column like"),
        ({}, {"types": {"x9": "continuous"}}, "unused column 'x9'"),
        ({}, {"reference_ranges": {"na": (1, 2)}}, "no feature 'na'"),
        ({"outcome": blank("outcome", range(160))}, {}, "fewer than 50"),
    ],
)
def test_bad_input_is_named(study, change, settings, message):
    with pytest.raises(InputError, match=message):
        study(ROWS.with_columns(**change), **settings)


def test_the_outcome_is_never_a_feature(study):
    with pytest.raises(ValidationError, match="named twice"):
        study(ROWS, features=["x0", "Outcome"])
    features = study(ROWS, features="*").prepared.training["features"]
    assert not {"id", "outcome", "active"} & set(features.columns)
