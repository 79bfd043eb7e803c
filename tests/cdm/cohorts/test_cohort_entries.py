import pytest

from omoptwin.errors import InputError

ONE, TWO = {"concept_ids": 1}, {"concept_ids": 2}


def test_occurrence_chooses_among_a_persons_entries(build):
    site = {"condition_occurrence": [(1, 1, -900), (1, 1, 5), (1, 1, 9), (2, 1, 7), (2, 1, 7)]}
    expected = {
        "first": [(2, 7)],
        "first_eligible": [(1, 5), (2, 7)],
        "every": [(1, 5), (1, 9), (2, 7)],
    }
    for occurrence, entries in expected.items():
        built = build({"occurrence": occurrence, "prior_observation": 365}, **site)
        assert built.entries() == entries


def test_a_record_before_observation_makes_a_later_one_no_first(build):
    built = build({}, condition_occurrence=[(1, 1, -2000), (1, 1, 0), (2, 1, 0)])
    assert built.entries() == [(2, 0)]


def test_every_exclusion_has_a_row(build):
    """Of people 1 to 10, each but the first fails one step."""
    born = {4: 2021, 8: 2010, 9: 1920}
    built = build(
        {
            "prior_observation": 100,
            "min_age": 18,
            "max_age": 80,
            "require": {"twice": {"condition": TWO, "times": 2}},
            "exclude": {"recent": {"condition": {"concept_ids": 3}, "window": [-30, 0]}},
        },
        person=[(p, born.get(p, 1960)) for p in range(1, 11)],
        observation_period=[(p, {5: 1, 7: -99}.get(p, -100), 50) for p in range(1, 11)],
        death=[(6, -1), (1, 0)],
        condition_occurrence=[
            *[(p, 1, 0) for p in range(1, 10)],
            *[(10, 1, None), (1, 0, 0)],
            *[(1, 2, -5), (1, 2, 0), (2, 2, -5), (2, 2, -5), (2, 2, 1), (3, 2, -2), (3, 2, -1)],
            *[(1, 3, -31), (3, 3, -30)],
        ],
    )
    steps = built.attrition.filter(flow="cohort entries", kind="remaining")
    assert steps["count"].to_list() == [9, 9, 9, 8, 7, 6, 5, 4, 3, 2, 1]
    records = built.attrition.filter(flow="entry records", kind="remaining")
    assert records["count"].to_list() == [20, 19, 10, 9, 9]
    assert built.entries() == [(1, 0)]


def test_periods_that_touch_are_one_and_others_are_not(build):
    built = build(
        {"prior_observation": 100},
        observation_period=[(1, -200, -11), (1, -10, 9), (2, -200, -12), (2, -10, 9), (3, 5, 1)],
        condition_occurrence=[(1, 1, 0), (2, 1, 0), (3, 1, 3)],
    )
    assert built.entries() == [(1, 0)]


def test_during_takes_the_dates_of_the_visit(build):
    site = {
        "visit_occurrence": [(p, 9201, 10, 15, p) for p in range(1, 6)] + [(3, 9202, 12, 12, 30)],
        # Billed after discharge; placed by date; of another visit; outside; visit id 0.
        "condition_occurrence": [
            (1, 1, 20, 1),
            (2, 1, 12),
            (3, 1, 12, 30),
            (4, 1, 16),
            (5, 1, 15, 0),
        ],
    }
    entry = {"condition": ONE, "during": {"concept_ids": 9201}}
    built = build({"entry": entry}, **site)
    assert built.entries() == [(1, 10), (2, 10), (5, 10)]
    assert built.count("Placed in a visit by date, for want of a visit id") == 2
    assert build({"entry": entry, "index": "end"}, **site).entries() == [(1, 15), (2, 15), (5, 15)]


def test_a_threshold_is_applied_in_a_stated_unit(build):
    site = {"measurement": [(1, 1, 0, 126, 8840), (2, 1, 0, 7.1, 8753), (3, 1, 0, 125, 8840)]}
    site["measurement"] += [(4, 1, 0, 500, 0), (5, 1, 0, 200, 8840, 4171756)]
    entry = {"measurement": ONE, "at_least": 126}
    with pytest.raises(InputError, match=r"several units \(concepts 0, 8753, 8840"):
        build({"entry": entry}, **site)
    entry |= {"unit_concept_id": 8840, "unit_factors": {8753: 18.016}}
    built = build({"entry": entry}, **site)
    assert built["person_id"] == [1, 2]
    assert built.count("entry: values in other units, left out") == 1


COHORT_TABLE = [
    *[(7, 1, 0, 50), (7, 1, 10, 20), (7, 1, 40, 60), (7, 1, 61, 70)],
    *[(7, 2, 10, 5), (7, 3, 2000, 2010), (7, 4, 990, 1010), (7, 99, 0, 1), (8, 5, 0, 1)],
]


def test_a_cohort_table_is_checked_for_overlap_order_and_observation(build):
    built = build({"entry": {"table": "cohort", "id": 7}, "index": "start"}, cohort=COHORT_TABLE)
    assert built.entries() == [(1, 0), (1, 61), (4, 990)]
    assert built.count("Not ending before the start", "entry records") == 7
    assert built.count("After merging those that overlap") == 5
    assert built.count("Ending after observation does") == 1
    ends = build({"entry": {"table": "cohort", "id": 7}, "index": "end"}, cohort=COHORT_TABLE)
    assert ends.entries() == [(1, 60), (1, 70)]


@pytest.mark.parametrize("chosen", [{}, {"id": 9}])
def test_cohorts_of_one_table_are_never_mixed(build, chosen):
    with pytest.raises(InputError, match=r"Set the entry's 'id' .*: 7, 8"):
        build({"entry": {"table": "cohort", **chosen}}, cohort=COHORT_TABLE)


def test_a_cohort_file_from_a_spreadsheet_keeps_long_ids(build, tmp_path):
    ids = [-(2**62) - 1, 2**53 + 1]
    file = tmp_path / "cohort.csv"
    file.write_text(
        "COHORT_DEFINITION_ID;SUBJECT_ID;COHORT_START_DATE;COHORT_END_DATE\r\n"
        f"1;{ids[1]};02.01.2020;25.01.2020\r\n1;{ids[0]};03.01.2020;\r\n"
    )
    built = build(
        {"entry": {"file": file}},
        person=[(p, 1960) for p in (*ids, 2**53)],
        observation_period=[(p, 0, 100) for p in (*ids, 2**53)],
    )
    assert built.entries() == [(ids[0], 2), (ids[1], 1)]


def test_entries_are_not_merged_across_observation_periods(build):
    built = build(
        {"entry": {"drug": ONE}, "occurrence": "every"},
        observation_period=[(1, 0, 50), (1, 60, 200)],
        drug_exposure=[(1, 1, 10, 90), (1, 1, 80, 120)],
    )
    assert built.entries() == [(1, 10), (1, 80)]


def test_faults_are_named(build):
    site = {"condition_occurrence": [(1, 1, 0)]}
    with pytest.raises(InputError, match="no entry is left after the step 'Aged 90 or over'"):
        build({"min_age": 90}, **site)
    with pytest.raises(InputError, match="entry: condition_occurrence has no record"):
        build({"entry": {"condition": TWO}}, **site)
    with pytest.raises(InputError, match="different rows with one person_id"):
        build({}, person=[(1, 1960), (1, 1970)], **site)
    with pytest.raises(InputError, match="death table has no rows"):
        build({"outcomes": {"died": {"death": True, "time": "days"}}}, **site)
    with pytest.raises(InputError, match=r"exclude\.x: .* descendants are unknown"):
        build({"exclude": {"x": {"condition": TWO}}}, concept_ancestor=[], **site)
