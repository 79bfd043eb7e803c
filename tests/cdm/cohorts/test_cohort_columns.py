from datetime import datetime

import pytest

from omoptwin.errors import InputError

TWO = {"concept_ids": 2}


def entering(count):
    return [(p, 1, 0) for p in range(1, count + 1)]


def test_demographics(build):
    built = build(
        {
            "features": {
                "age": "age",
                "sex": "sex",
                "year": "year",
                "black": {"race": {"concept_ids": 8516}},
            }
        },
        person=[
            (1, 1960, 2, 29, 8532, 8516),
            (2, 1960, 3, 1, 8507, 8527),
            (3, 1960, None, None, 0, 0),
        ],
        condition_occurrence=[(p, 1, 59) for p in (1, 2, 3)],
    )
    assert built.rows.drop("person_id", "index_date").rows() == [
        (60, "Female", 2020, 1),
        (59, "Male", 2020, 0),
        (60, None, 2020, None),
    ]


def test_values(build):
    def at(hour):
        return datetime(2019, 12, 31, hour)

    kinds = ("first", "last", "mean", "min", "max", "count")
    built = build(
        {"features": {k: {"measurement": TWO, "value": k, "window": [-9, 0]} for k in kinds}},
        condition_occurrence=entering(2),
        measurement=[
            *[(1, 2, -10, 99, 5), (1, 2, -9, 2, 5), (1, 2, -9, 4, 5), (1, 2, 0, None, 5)],
            *[
                (1, 2, -1, 1, 5, 0, None, at(20)),
                (1, 2, -1, 9, 5, 0, None, at(8)),
                (1, 2, 1, 99, 5),
            ],
        ],
    )
    assert built.rows.select(kinds).rows() == [(3, 1, 4, 1, 9, 3), (*[None] * 5, 0)]


def test_units_are_never_pooled(build):
    site = {
        "condition_occurrence": entering(3),
        "measurement": [
            (1, 2, -2, 90, 8840),
            (1, 2, -1, 6, 8753),
            (2, 2, 0, 100, 8840),
            (3, 2, 0, 7),
        ]
        + [(3, 2, day, 5, 8753) for day in range(1, 9)],
    }
    last = {"measurement": TWO, "value": "last"}
    declared = last | {"unit_concept_id": 8840, "unit_factors": {8753: 18}}
    built = build({"features": {"usual": last, "declared": declared}}, **site)
    assert built["usual"] == [90, 100, None]
    assert built.count("features.usual: values in other units, left out") == 2
    assert built["declared"] == [108, 100, None]
    assert built.count("features.declared: values converted") == 1


def test_units_without_a_concept_are_told_apart_by_their_text(build):
    built = build(
        {"features": {"weight": {"measurement": TWO, "value": "last"}}},
        condition_occurrence=entering(3),
        measurement=[
            (1, 2, 0, 70, 0, 0, "kg"),
            (2, 2, 0, 80, None, 0, "KG "),
            (3, 2, 0, 180, 0, 0, "lb"),
        ],
    )
    assert built["weight"] == [70, 80, None]


def test_a_drug_counts_while_it_lasts_but_is_an_outcome_only_when_it_starts(build):
    built = build(
        {
            "features": {"before": {"drug": TWO, "window": [-5, 0]}},
            "outcomes": {"after": {"drug": TWO, "window": [1, 30]}},
        },
        condition_occurrence=entering(5),
        drug_exposure=[
            (1, 2, -50, 20),
            (2, 2, -50, None, 45),
            (3, 2, -50, None, -1),
            (4, 2, -2, -3),
            (5, 2, 1, 2),
        ],
    )
    assert built["before"] == [1, 1, 0, 0, 0]
    assert built["after"] == [0, 0, 0, 0, 1]
    assert (
        built.count("Missing end taken from days supply, or set to the next day", "drug records")
        == 2
    )


def test_follow_up_ends_with_the_index_period_or_death(build):
    event = {"condition": TWO, "window": [1, 30]}
    built = build(
        {
            "outcomes": {
                "binary": event,
                "event": event | {"time": "days"},
                "either": event | {"death": True},
                "died": {"death": True, "time": "lived"},
            }
        },
        observation_period=[
            (1, 0, 99),
            (2, 0, 30),
            (3, 0, 10),
            (3, 15, 99),
            (4, 0, 99),
            (5, 0, 0),
            (6, 0, 12),
        ],
        death=[(4, 8), (4, 9), (2, 31)],
        condition_occurrence=[
            *entering(6),
            (1, 2, 30),
            (2, 2, 0),
            (3, 2, 20),
            (4, 2, 9),
            (6, 2, 5),
        ],
    )
    assert built.rows.drop("person_id", "index_date").rows() == [
        (1, 1, 30, 1, 0, 99),
        (0, 0, 30, 0, 0, 30),
        (None, 0, 10, None, 0, 10),
        (None, 0, 8, 1, 1, 8),
        (None, None, None, None, None, None),
        (1, 1, 5, 1, 0, 12),
    ]
    assert built.count("Death after the observation period, not counted") == 1


def test_windows_and_time_count_from_discharge(build, caplog):
    stay = {"visit": {"concept_ids": 9201}}
    settings = {
        "entry": stay,
        "treatments": {"given": {"drug": TWO, "window": [0, "end"]}},
        "outcomes": {"back": stay | {"window": ["end+1", "end + 30"], "time": "days"}},
    }
    site = {
        # A transfer on the day of discharge is the same stay.
        "visit_occurrence": [(1, 9201, 0, 5), (1, 9201, 35, 40), (2, 9201, 0, 5), (2, 9201, 5, 9)],
        "drug_exposure": [(1, 2, 6, 7), (2, 2, 8, 9)],
    }
    built = build(settings, **site)
    assert built.rows.select("given", "back", "days").rows() == [(0, 1, 30), (1, 0, 30)]
    assert not caplog.records
    settings["outcomes"]["back"]["window"] = [1, 30]
    overlap = "An outcome's window opens before a treatment's has closed"
    assert build(settings, **site).count(overlap) == 2
    assert overlap in caplog.text


def test_prevalent_concepts(build):
    site = {
        "condition_occurrence": [
            *entering(4),
            *[(p, concept, -5) for concept in (0, 7) for p in (1, 2, 3, 4)],
            *[
                (1, 2, -1),
                (1, 2, -2),
                (3, 2, -365),
                (2, 3, -9),
                (2, 3, -8),
                (1, 3, 0),
                (4, 3, -366),
            ],
            *[(1, 4, -3), (2, 4, -3), (4, 4, -3)],
        ]
    }
    built = build({"prevalent": {"domains": "condition", "share": 0.5}}, **site)
    assert built.rows.drop("person_id", "index_date").to_dict(as_series=False) == {
        "condition_2": [1, 0, 1, 0],
        "condition_4": [1, 1, 0, 1],
    }
    assert built.count("In condition_occurrence", "condition records") == 22
    assert built.count("Mapped to a concept (not 0)", "condition records") == 18
    top = build({"prevalent": {"domains": "condition", "top": 1}}, **site)
    assert top.rows.columns[2:] == ["condition_4"]
    none = build({"prevalent": {"domains": "condition", "window": [-999, -900]}}, **site)
    assert none.rows.shape == (4, 2)


def test_labels(build, tmp_path):
    file = tmp_path / "review.csv"
    settings = {"labels": {"file": file, "id": "patient", "columns": ["bucket"]}}
    site = {"condition_occurrence": entering(3)}
    file.write_text("Patient,Bucket\n3,yes\n3,\n1,no\n77,no\n")
    built = build(settings, **site)
    assert built["bucket"] == ["no", None, "yes"]
    assert built.attrition.filter(flow="cohort labels")["count"].to_list() == [4, 3, 2]
    for text, message in (("3,yes\n3,no\n", "more than one 'bucket'"), ("77,no\n", "No row of")):
        file.write_text("Patient,Bucket\n" + text)
        with pytest.raises(InputError, match=message):
            build(settings, **site)


def test_labels_of_separate_entries(build, tmp_path):
    file = tmp_path / "review.csv"
    file.write_text("person_id,seen,case\n1,2020-01-01,0\n1,2020-01-21,1\n")
    built = build(
        {"occurrence": "every", "labels": {"file": file, "columns": "case", "date": "seen"}},
        condition_occurrence=[(1, 1, 0), (1, 1, 10), (1, 1, 20)],
    )
    assert built["case"] == [0, None, 1]


def test_any_text_can_name_a_column(build):
    names = ["self", "row", "found", "index", "*", "^a.*$", "a b'c"]
    features = {name: {"condition": {"concept_ids": 1}} for name in names}
    built = build({"features": features}, condition_occurrence=entering(1))
    assert built.rows.row(0)[2:] == (1,) * len(names)


def test_how_journeys_end(build):
    days = {1: [0, 30, 60, 90], 2: [0, 30, 61], 3: [0, 20], 4: [0, 20], 5: [0, 20], 6: [0], 7: [31]}
    days[8] = [0, 20, 45]
    site = {
        "condition_occurrence": entering(8),
        "visit_occurrence": [(p, 2, day, day) for p in days for day in days[p] * 2],
        "observation_period": [(p, 0, {3: 49, 4: 50, 8: 30}.get(p, 999)) for p in days]
        + [(8, 40, 99)],
        "death": [(5, 50), (6, 31)],
        "measurement": [(1, 2, 28, 5, 1), (1, 2, 31, 6, 1)],
    }
    measures = {"lab": {"measurement": TWO, "value": "last", "window": [-7, 0]}}
    visits = {"visit": TWO, "dropout_after": 30, "complete_after": 3, "measures": measures}
    built = build({"visits": visits, "features": {"age": "age"}}, **site)
    journeys = built.rows.group_by("person_id", "ending", maintain_order=True).agg("day")
    assert journeys.rows() == [
        (1, "completed", [0, 30, 60]),
        (2, "dropout", [0, 30]),
        (3, "censored", [0, 20]),
        (4, "dropout", [0, 20]),
        (5, "death", [0, 20]),
        (6, "dropout", [0]),
        (8, "censored", [0, 20]),
    ]
    assert built["lab"][:3] == [None, 5, None]
    short = build({"visits": {"visit": TWO, "dropout_after": 30, "window": [0, 40]}}, **site)
    endings = dict(short.rows.select("person_id", "ending").rows())
    assert endings == dict.fromkeys(range(1, 6), "completed") | {6: "dropout", 8: "censored"}
