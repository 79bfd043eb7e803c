from collections import defaultdict
from datetime import date, datetime
from statistics import mean, stdev

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from omoptwin.attrition import Attrition
from omoptwin.cdm import extract, survey
from omoptwin.cdm.windows import STAY, numbered, sample
from omoptwin.config.labs import Series
from omoptwin.errors import InputError

THREE = [(1, 10), (2, 20), (3, 30)]


def values(tables, name="series"):
    return tables[name]["values"].to_list()


def by_hand(rows, length, consecutive):
    stays = defaultdict(lambda: defaultdict(list))
    for person, visit, day, value in rows:
        stays[person, visit][day].append(value)
    found = {}
    for stay, by_day in stays.items():
        days = sorted(by_day)
        windows = [days[i : i + length] for i in range(len(days) - length + 1)]
        windows = [w for w in windows if not consecutive or w[-1] - w[0] == length - 1]
        if windows:
            found[stay] = pytest.approx([mean(by_day[day]) for day in windows[0]], abs=1e-9)
    return found


@given(
    st.lists(
        st.tuples(st.integers(-1, 0), st.integers(1, 2), st.integers(-4, 7), st.floats(-500, 500)),
        max_size=80,
    ),
    st.integers(3, 5),
)
def test_windows_match_a_loop_whatever_the_row_order(rows, length):
    schema = dict.fromkeys([*STAY, "day"], pl.Int64) | {"value": pl.Float64}
    frame = numbered(pl.DataFrame(rows, schema, orient="row"))
    tables, again = (
        sample(ordered, Series(length=length), [], Attrition(""))
        for ordered in (frame, frame.reverse())
    )
    for name, consecutive in (("series", False), ("regular", True)):
        found = {(p, v): series for p, v, series in tables[name].select(*STAY, "values").rows()}
        assert found == by_hand(rows, length, consecutive)
        assert tables[name].equals(again[name])


def test_the_three_samplings(site):
    site.visit(1, 1, 20)
    site.measure([(1, 120)], measurement_datetime=datetime(2021, 1, 1, 6), measurement_id=9)
    site.measure([(1, 100)], measurement_datetime=datetime(2021, 1, 1, 18), measurement_id=1)
    site.measure([(3, 90), (5, 50), (6, 60), (7, 70), (8, 80)])
    assert values(site.series()) == [[110, 90, 50]]
    assert values(site.series(), "regular") == [[50, 60, 70]]
    assert values(site.series(sampling="regular")) == [[50, 60, 70]]
    assert values(site.series(sampling="each")) == [[120, 100, 90]]


def test_values_at_one_time_get_no_trend(site, counts):
    rng = np.random.default_rng(0)
    for visit in range(1, 301):
        site.visit(visit, 1, 1)
        site.measure([(1, value) for value in rng.normal(size=3)], visit)
    tables = site.series(sampling="each")
    assert np.abs(np.mean(values(tables), axis=0)).max() < 0.2
    assert counts(tables)["At the same time as another value, so in a guessed order"] == 900


def test_other_units_are_excluded_or_converted_before_averaging(site, counts):
    site.visit(1, 1, 9)
    site.measure(THREE, range_low=70, range_high=100)
    site.measure([(1, 5)], unit=8753, range_low=4, range_high=6)
    site.measure([(2, 999)], unit=None)
    tables = site.series()
    assert values(tables) == [[10, 20, 30]]
    assert counts(tables)["In the series' unit, or one with a declared factor"] == 3
    tables = site.series(unit_factors={8753: 18})
    assert values(tables) == [[50, 20, 30]]
    assert counts(tables)["Converted from another unit"] == 1
    assert tables["clinical_range"].rows() == [(70, 100)]


def test_a_unit_that_has_a_factor_is_never_the_target(site):
    site.visit(1, 1, 9)
    site.measure(THREE, unit=8753)
    site.measure([(1, 999)], unit=0)
    with pytest.raises(InputError, match="Set unit_concept_id"):
        site.series(unit_factors={8753: 2})
    assert values(site.series(unit_factors={8753: 2}, unit_concept_id=8840)) == [[20, 40, 60]]
    with pytest.raises(InputError, match="are 8753, 0"):
        site.series(unit_concept_id=8840)
    with pytest.raises(InputError, match="own unit"):
        site.series(unit_factors={8753: 2}, unit_concept_id=8753)


def test_unmapped_units_are_not_pooled(site):
    site.visit(1, 1, 9)
    site.measure(THREE[:2], unit=0, unit_source_value="mg/dL")
    site.measure(THREE[2:], unit=None, unit_source_value="MG/DL ")
    site.measure([(1, 5)], unit=0, unit_source_value="mmol/L")
    tables = site.series()
    assert values(tables) == [[10, 20, 30]]
    assert tables["lab"]["unit"].item() == "mg/dL"


def test_labs_without_any_unit_are_pooled_only_on_request(site):
    site.visit(1, 1, 9)
    site.measure(THREE, unit=None)
    site.measure([(1, 2)], lab=8, unit=None)
    both = {"measurement": {"concept_ids": [7, 8]}}
    assert values(site.series(**both)) == [[10, 20, 30]]
    assert values(site.series(**both, unit_concept_id=8840, unit_factors={0: 1})) == [[6, 20, 30]]


def test_limits_and_missing_numbers_are_counted(site, counts):
    site.visit(1, 1, 9)
    site.measure(THREE, operator_concept_id=4172703)
    site.measure([(1, 600)], operator_concept_id=4172704)
    site.measure([(1, None), (2, float("nan")), (None, 1)])
    tables = site.series()
    assert values(tables) == [[10, 20, 30]]
    assert list(counts(tables).values())[:4] == [7, 6, 4, 3]


def test_measurements_find_their_visit(site, counts):
    for visit in [(1, 10, 20), (1, 10, 20), (2, 20, 25), (3, 11, 11, 9202)]:
        site.visit(*visit)
    site.measure([(9, 1), (10, 2), (5, 999), (30, 999)])
    site.measure([(11, 3), (20, 999), (40, 999)], visit=None)
    site.measure([(11, 999)], visit=3)
    site.measure([(10, 999)], person=2)
    tables = site.series()
    assert values(tables) == [[1, 2, 3]]
    expected = {
        "In a visit of the wanted kinds": 5,
        "Without a visit id, and linked to the one visit on that date": 1,
        "Within a day of the visit's dates": 3,
    }
    assert expected.items() <= counts(tables).items()


def test_an_era_counts_when_it_touches_the_series(site):
    site.visit(1, 1, 99)
    site.measure([(50, 1), (52, 1), (55, 1), (56, 1)])
    for drug, span in enumerate([(1, 49), (1, 50), (51, 51), (55, 60), (56, 60), (1, 99)], 1):
        site.ingredient(drug)
        site.exposure(drug, *span)
    site.exposure(1, 1, 99, person=2)
    (drugs,) = site.series(drugs={})["series"]["drugs"].to_list()
    assert [drug["member_id"] for drug in drugs] == [2, 3, 4, 6]


def test_age_sex_and_conditions_at_the_first_value(site):
    people = [(1, 1971, 1, 1, 8532), (2, 1980, None, None, 8507), (3, 1800, None, None, 0)]
    for person, year, month, day, sex in people:
        birth = {"year_of_birth": year, "month_of_birth": month, "day_of_birth": day}
        site.add("person", person_id=person, gender_concept_id=sex, **birth)
    for person in range(1, 5):
        site.visit(person, 1, 9, person=person)
        site.measure(THREE, person, person)
    for person, day in [(1, date(1999, 1, 1)), (2, 1), (3, 2)]:
        site.add(
            "condition_occurrence",
            person_id=person,
            condition_concept_id=5,
            condition_start_date=day,
        )
    series = site.series(demographics=["age", "sex"], conditions={"gout": {"concept_ids": 5}})[
        "series"
    ]
    assert series["age"].round(1).to_list() == [50, 40.5, None, None]
    assert series["sex"].to_list() == [1, 0, None, None]
    assert series["condition_gout"].to_list() == [1, 1, 0, 0]


def test_errors_list_what_the_site_has(site):
    site.concept(7, "Glucose", "LOINC")
    site.visit(1, 1, 9, kind=8870)
    site.measure(THREE)
    site.measure([(1, None)], lab=9)
    with pytest.raises(InputError, match=r"no rows for concept 8\..*7 \(Glucose\), 9"):
        site.series(measurement={"concept_ids": 8})
    with pytest.raises(InputError, match="no row with a number"):
        site.series(measurement={"concept_ids": 9})
    with pytest.raises(InputError, match=r"9201 or 262.*'any'.*8870"):
        site.series()
    assert values(site.series(visit_concept_ids="any")) == [[10, 20, 30]]


def crowd(site):
    rng = np.random.default_rng(1)
    site.ingredient(10)
    for person in range(-30, 30):
        site.visit(person + 99, 1, 30, person=person)
        site.exposure(10, int(rng.integers(1, 20)), 25, person=person)
        days = rng.integers(1, 20, 25).tolist()
        site.measure(zip(days, rng.normal(100, 9, 25), strict=True), person + 99, person)


def test_series_do_not_depend_on_jobs_groups_or_row_order(site, monkeypatch):
    crowd(site)
    one = site.series(drugs={})
    site.rows["measurement"].reverse()
    monkeypatch.setattr(extract, "ROWS_IN_MEMORY", 200)
    many = site.series(site.source(jobs=4), drugs={})
    assert one["series"].height == 60
    assert one.keys() == many.keys()
    for name in one:
        assert_frame_equal(one[name], many[name], check_exact=True)


def test_the_survey_counts_what_a_study_would_get(site):
    crowd(site)
    site.measure([(1, None)] * 2000, lab=8)
    site.measure([(1, 1)] * 2000, lab=0)
    with site.open() as cdm:
        found = survey.survey_labs(cdm)
    assert found.select("concept_id", "measurements", "share_of_people").unique().rows() == [
        (7, 1500, 1)
    ]
    for sampling, length in [("irregular", 15), ("regular", 5)]:
        series = values(site.series(sampling=sampling, length=length))
        row = found.filter(sampling=sampling, length=length).row(0, named=True)
        assert 0 < row["series"] == len(series) < 60
        assert row["dispersion"] == pytest.approx(mean(stdev(s) / mean(s) for s in series))


def test_a_large_site_is_surveyed_by_a_stated_sample(site, monkeypatch):
    crowd(site)
    monkeypatch.setattr(survey, "MOST_ROWS", 375)
    with site.open() as cdm:
        found = survey.survey_labs(cdm)
    assert found.select("measurements", "share_of_people").unique().rows() == [(375, 0.25)]


def test_a_site_without_numbers_has_an_empty_survey(site):
    site.visit(1, 1, 2)
    site.measure([(1, None)])
    with site.open() as cdm:
        assert survey.survey_labs(cdm).equals(pl.DataFrame(schema=survey.SCHEMA))
