from datetime import datetime, timedelta

import polars as pl
import pytest

from omoptwin.cdm.long_table import series_from_table
from omoptwin.config.labs import Labs
from omoptwin.errors import InputError

HOURS = [30, -2, 1, 23, 50]
VALUES = [4.0, 9.0, 1.0, 3.0, 7.0]
MIDNIGHT = datetime(2024, 3, 1)


def series(frame, **settings):
    named = {"id": "stay", "time": "time", "value": "value", "length": 3}
    return series_from_table(
        pl.DataFrame(frame), Labs(kind="labs", data="x", **named | settings), "x.csv"
    )


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (HOURS, "hour"),
        ([hour * 60.0 for hour in HOURS], "minute"),
        ([timedelta(hours=hour) for hour in HOURS], None),
        ([MIDNIGHT + timedelta(hours=hour) for hour in HOURS], None),
        (
            pl.Series([MIDNIGHT + timedelta(hours=h) for h in HOURS]).dt.replace_time_zone(
                "Asia/Tokyo"
            ),
            None,
        ),
    ],
    ids=["hours", "minutes", "durations", "datetimes", "local times"],
)
@pytest.mark.parametrize("stay", ["007", -(2**60), 1.5])
def test_any_kind_of_time_and_id(times, unit, stay):
    frame = {"Stay": stay, "time": times, "value": VALUES}
    daily = series(frame, time_unit=unit)["series"]
    assert daily.select("person_id", "values").rows() == [(stay, [9, 2, 4])]
    assert series(frame, sampling="each")["series"]["values"].to_list() == [[9, 1, 3]]


def test_dates_and_people_with_several_stays():
    days = [(MIDNIGHT + timedelta(day)).date() for day in range(3)]
    frame = {"who": [*"aaaaaabbb"], "stay": [1, 1, 1, 2, 2, 2, 1, 1, 1], "time": days * 3}
    found = series(frame | {"value": range(9)}, person="who")["regular"]
    assert found.rows() == [("a", 1, [0, 1, 2]), ("a", 2, [3, 4, 5]), ("b", 1, [6, 7, 8])]


def test_only_the_chosen_lab_must_be_numeric(counts):
    frame = {
        "stay": 1,
        "time": [1, 2, 3, 4, 5, None, 7],
        "lab": ["Glucose", "glucose ", "Glucose", "Glucose", "Glucose", "Glucose", "Culture"],
        "value": ["1.5", "2", "<20", None, "3", "4", "positive"],
    }
    tables = series(frame, where={"lab": "Glucose"}, sampling="each")
    assert tables["series"]["values"].to_list() == [[1.5, 2, 3]]
    assert list(counts(tables).values())[:5] == [7, 6, 5, 4, 3]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Set time_unit"),
        ({"where": {"lab": "Glucos"}}, "no row has 'Glucos'.*Did you mean 'Glucose'"),
        ({"where": {"stay": "one"}}, "no row has 'one'"),
        ({"time": "stamp", "time_unit": "day"}, "cannot count days"),
        ({"value": "valve"}, "no column 'valve'"),
        ({"time": "lab"}, "may also be a date"),
        ({"value": "empty", "sampling": "each"}, "no row with"),
    ],
)
def test_mistakes_name_the_remedy(settings, message):
    frame = {"stay": 1, "time": HOURS, "lab": "Glucose", "value": VALUES, "empty": [None] * 5}
    with pytest.raises(InputError, match=message):
        series(frame | {"stamp": 20240301}, **settings)
