from collections import defaultdict
from datetime import date

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omoptwin.cdm import extract
from omoptwin.cdm.eras import ERA, merge_eras, write_drug_eras
from omoptwin.cdm.unmapped import unmapped_rows
from omoptwin.config.source import Source
from omoptwin.errors import InputError

PEOPLE = [-(2**63), -5, 0, 2**53, 2**53 + 1, 2**63 - 1]
MEMBERS = [(1, 10), (2, 10), (2, -(2**60)), (3, 2**60)]


def by_calendar(exposures, window):
    """Eras found by marking each exposed day and walking through the days."""
    days, starts, eras = defaultdict(set), defaultdict(list), []
    for person, drug, start, length in exposures:
        for member in (member for of, member in MEMBERS if of == drug):
            days[person, member].update(range(start, start + length + 1))
            starts[person, member].append((start, start + length))
    for key, marked in days.items():
        spells = []
        for day in sorted(marked):
            # With no window, neighbouring days are joined only by an exposure that covers both.
            spanned = any(start < day <= end for start, end in starts[key])
            if spells and (day - spells[-1][-1] <= window or spanned):
                spells[-1].append(day)
            else:
                spells.append([day])
        for spell in spells:
            first, last = spell[0], spell[-1]
            exposed = sum(first <= start <= last for start, _ in starts[key])
            eras.append((*key, first, last, exposed, last - first + 1 - len(spell)))
    return sorted(eras)


@given(
    st.lists(
        st.tuples(
            st.sampled_from(PEOPLE), st.integers(1, 4), st.integers(-90, 90), st.integers(0, 40)
        ),
        max_size=60,
    ),
    st.sampled_from([0, 1, 2, 7, 30]),
)
def test_eras_match_a_walk_through_the_calendar(exposures, window):
    schema = {"person_id": pl.Int64, "drug_concept_id": pl.Int64, "start": pl.Date, "end": pl.Date}
    rows = [(person, drug, start, start + length) for person, drug, start, length in exposures]
    members = pl.DataFrame(MEMBERS, ["drug_concept_id", "member_id"], orient="row")
    eras = merge_eras(pl.DataFrame(rows, schema, orient="row"), members, window)
    assert eras.schema == ERA
    assert eras.select(pl.all().to_physical()).rows() == by_calendar(exposures, window)


@pytest.mark.parametrize(
    ("spans", "window", "expected"),
    [
        ([(1, 5), (3, 7), (11, 13), (16, 20)], 30, [(1, 20, 4, 5)]),
        ([(1, 10), (5, 20), (50, 56), (87, 89)], 30, [(1, 56, 3, 29), (87, 89, 1, 0)]),
        ([(1, 100), (2, 3), (120, 121)], 30, [(1, 121, 3, 19)]),
        ([(1, 30), (1, 30), (70, 71)], 30, [(1, 30, 2, 0), (70, 71, 1, 0)]),
        ([(1, 5), (6, 9), (17, 18)], 7, [(1, 9, 2, 0), (17, 18, 1, 0)]),
    ],
    ids=["gap days", "30 days merge and 31 do not", "nested", "no stockpiling", "own window"],
)
def test_worked_examples(site, spans, window, expected):
    site.ingredient(10)
    for span in spans:
        site.exposure(10, *span)
    tables = site.eras(persistence_days=window)
    assert [row[2:] for row in tables["drug_era"].rows()] == expected
    assert (
        f"built from drug_exposure, bridging gaps of up to {window} days"
        in tables["facts"]["value"]
    )


def test_dates_of_the_first_and_last_year(site):
    site.ingredient(10)
    site.exposure(10, date(1, 1, 1), date(1, 1, 2), person=-1)
    site.exposure(10, 5, date(9999, 12, 31))
    write_drug_eras(site.era_folders(site.source()), site.root / "eras.parquet")
    ends = pl.read_parquet(site.root / "eras.parquet")["drug_era_end_date"]
    assert set(ends) == {date(1, 1, 2), date(9999, 12, 31)}


def test_each_way_to_an_end_and_each_rejection_is_counted(site, counts):
    site.ingredient(10)
    cases = [(1, 5, 90), (1, None, 7), (1, None, 0), (1, None, None), (1, None, 2**40)]
    rejected = [(1, 5, -1), (5, 1, None), (None, 5, 3)]
    for person, case in enumerate(cases + rejected):
        site.exposure(10, *case, person=person)
    tables = site.eras()
    assert tables["drug_era"].sort("person_id")["drug_era_end_date"].to_list() == [5, 8, 2, 2, 2]
    expected = {
        "In drug_exposure": 8,
        "With a person and a start date": 7,
        "Without a negative days supply": 6,
        "Not ending before the start": 5,
        "End taken from the end date": 1,
        "End taken from days supply": 1,
        "End set to the day after the start": 3,
        "Days supply of over ten years ignored": 1,
        "End date used although days supply differs": 1,
    }
    assert expected.items() <= counts(tables).items()


def test_concept_zero_forms_no_era_and_its_share_is_reported(site, counts):
    site.ingredient(0)
    site.ingredient(10)
    for drug in (0, None, 10):
        site.exposure(drug, 1, 2)
    tables = site.eras()
    assert tables["drug_era"]["drug_concept_id"].to_list() == [10]
    assert counts(tables)["Mapped to a concept (not 0)"] == 1
    with site.open() as cdm:
        assert unmapped_rows(cdm).rows() == [("drug_exposure", 3, 2)]


def test_extension_ingredients_count_and_vaccines_are_reported(site, counts):
    site.ingredient(10)
    site.ingredient(11, vocabulary="RxNorm Extension")
    site.concept(20, "both in one tablet", "RxNorm Extension", below=[10, 11])
    site.concept(30, "a vaccine", "CVX")
    site.exposure(20, 1, 2)
    site.exposure(30, 1, 2)
    tables = site.eras()
    assert tables["drug_era"]["drug_concept_id"].to_list() == [10, 11]
    assert counts(tables)["Mapped to a concept (not 0)"] == 2
    assert counts(tables)["Reaching an ingredient"] == 1


def test_eras_across_or_outside_observation_are_counted(site, counts):
    site.ingredient(10)
    for start, end in [(1, 20), (30, 200)]:
        dates = {"observation_period_start_date": start, "observation_period_end_date": end}
        site.add("observation_period", person_id=1, **dates)
    for span in [(10, 15), (35, 40), (100, 110), (300, 301)]:
        site.exposure(10, *span)
    found = counts(site.eras())
    assert found["Built from the exposures"] == 3
    assert found["Not within one observation period (kept)"] == 2


def supply_era(site, drug, start, end):
    dates = {"drug_era_start_date": start, "drug_era_end_date": end}
    site.add("drug_era", person_id=1, drug_concept_id=drug, **dates)


@pytest.mark.parametrize(("unknown", "origin"), [(0, "built"), (9, "the site's")])
def test_auto_builds_only_if_the_vocabulary_reaches_most_exposures(site, unknown, origin):
    site.ingredient(10)
    for drug in [10] + [99] * unknown:
        site.exposure(drug, 1, 2)
    supply_era(site, 77, 1, 2)
    tables = site.eras()
    assert tables["facts"]["value"][0].startswith(origin)
    assert tables["drug_era"]["drug_concept_id"].to_list() == [77 if unknown else 10]
    assert site.eras(drug_eras="build")["drug_era"]["drug_concept_id"].to_list() == [10]


def test_vaccines_do_not_count_against_the_vocabulary(site):
    site.ingredient(10)
    site.concept(30, "a vaccine", "CVX")
    for drug in [10] + [30] * 9:
        site.exposure(drug, 1, 2)
    supply_era(site, 77, 1, 2)
    assert site.eras()["drug_era"]["drug_concept_id"].to_list() == [10]


def test_losing_most_exposures_needs_the_users_consent(site):
    site.ingredient(10)
    for drug in [10] + [99] * 9:
        site.exposure(drug, 1, 2)
    with pytest.raises(InputError, match=r"10% of the mapped.*drug_eras: build"):
        site.eras()
    assert site.eras(drug_eras="build")["drug_era"].height == 1


def test_a_stub_of_exposures_does_not_beat_a_filled_era_table(site):
    site.ingredient(10)
    site.exposure(10, 1, 2)
    for drug in range(70, 80):
        supply_era(site, drug, 1, 2)
    assert site.eras()["drug_era"].height == 10


def test_supplied_eras_are_checked(site, counts):
    for era in [(5, 1, 9), (0, 1, 9), (6, 9, 1), (7, 3, None)]:
        supply_era(site, *era)
    tables = site.eras(drug_eras="table")
    assert [row[1:4] for row in tables["drug_era"].rows()] == [(5, 1, 9), (7, 3, 4)]
    assert counts(tables)["Not ending before the start"] == 2


def test_missing_tables_name_the_remedy(site):
    site.ingredient(10)
    with pytest.raises(InputError, match=r"drug_exposure table is missing.*drugs: none"):
        site.eras()
    site.exposure(99, 1, 2)
    with pytest.raises(InputError, match="vocabulary_path"):
        site.eras()
    with pytest.raises(InputError, match="drug_eras: build"):
        site.eras(drug_eras="table")


def test_the_file_does_not_depend_on_jobs_groups_or_row_order(site, monkeypatch):
    site.ingredient(10)
    site.ingredient(11)
    for i in range(600):
        site.exposure(10 + i % 2, i * 7 % 300, i * 7 % 300 + 3, person=i % 97 - 40)
    write_drug_eras(site.era_folders(site.source()), site.root / "one.parquet")
    site.rows["drug_exposure"].reverse()
    monkeypatch.setattr(extract, "ROWS_IN_MEMORY", 50)
    monkeypatch.setattr(extract, "ROW_GROUP", 16)
    write_drug_eras(site.era_folders(site.source(jobs=3)), site.root / "three.parquet")
    one = pl.read_parquet(site.root / "one.parquet")
    assert one.schema == ERA
    assert one["drug_exposure_count"].sum() == 600
    assert one.equals(pl.read_parquet(site.root / "three.parquet"))


def test_gibleed_matches_its_published_eras(site, public_data):
    path = public_data / "omop/gibleed"
    tables = site.eras(Source(path=path))
    assert tables["facts"]["value"][0].startswith("built")
    built = tables["drug_era"].drop("gap_days")
    published = site.eras(Source(path=path, drug_eras="table"))["drug_era"].drop("gap_days")
    assert built.height == published.height == 52_508
    assert published.join(built, on=built.columns, how="semi").height >= 52_500
