"""Random sites against a plain-Python oracle, and against leaks from the future."""

import random
from statistics import mean

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from omoptwin.cdm import extract

TWO = {"concept_ids": 2}
PEOPLE = [-(2**63), 2**63 - 1, *range(60)]
NO_SHRINKING = [Phase.generate]  # A smaller seed gives no simpler site.
seeds = st.integers(0, 2**32)
baselines = st.lists(st.integers(-40, 0), min_size=2, max_size=2).map(sorted)
follow_ups = st.lists(st.integers(0, 40), min_size=2, max_size=2).map(sorted)


def records(rng, days_of, units=(5, 5, 6)):
    """Records of concepts 2 and 3 on some of the days that `days_of` gives each person."""

    def some():
        return [
            (p, rng.choice([2, 3]), rng.choice(days_of[p]))
            for p in days_of
            for _ in range(rng.randrange(12))
        ]

    return {
        "condition_occurrence": some(),
        "drug_exposure": [(*r, r[2] + rng.randrange(15)) for r in some()],
        "measurement": [(*r, rng.uniform(1, 9), rng.choice(units)) for r in some()],
    }


def random_site(seed):
    rng = random.Random(seed)
    site = records(rng, dict.fromkeys(PEOPLE, range(-50, 51)))
    site["condition_occurrence"] += [(p, 1, rng.randrange(-9, 9)) for p in PEOPLE * 2]
    return site | {
        "person": [(p, rng.randrange(1950, 1990), 1, 1, 8532) for p in PEOPLE],
        "observation_period": [(p, -rng.randrange(60), rng.randrange(60)) for p in PEOPLE],
        "death": [(p, rng.randrange(-9, 60)) for p in rng.sample(PEOPLE, 15)],
    }


def baseline(window):
    features = {k: {"measurement": TWO, "value": k} for k in ("first", "last", "mean", "count")}
    features |= {"ill": {"condition": TWO}, "drug": {"drug": TWO}}
    return {
        "features": {"age": "age", **{k: v | {"window": window} for k, v in features.items()}},
        "exclude": {"x": {"condition": {"concept_ids": 3}, "window": [-2, 0]}},
        "prevalent": {"domains": ["condition", "drug", "measurement"], "window": window},
    }


@settings(max_examples=10, phases=NO_SHRINKING)
@given(seeds, baselines)
def test_nothing_after_the_index_date_reaches_a_feature(build, seed, window):
    site = random_site(seed)
    before = build(baseline(window), **site)
    index = dict(before.entries())

    # Another future: other records in another unit, other ends of exposures, of observation and
    # of life.
    rng = random.Random(seed + 1)
    future = records(rng, {p: range(day + 1, day + 9) for p, day in index.items()}, units=[6])
    future["measurement"] *= 20

    def kept(person, day):
        return person not in index or day <= index[person]

    def moved(person, day):
        return day if kept(person, day) else index[person] + rng.randrange(1, 99)

    other = {t: [r for r in site[t] if kept(r[0], r[2])] + future[t] for t in future}
    other["drug_exposure"] = [
        (p, c, day, moved(p, end) if kept(p, day) else end)
        for p, c, day, end in other["drug_exposure"]
    ]
    other["observation_period"] = [(p, a, moved(p, b)) for p, a, b in site["observation_period"]]
    other["death"] = [(p, moved(p, day)) for p, day in site["death"]]
    assert_frame_equal(build(baseline(window), **site | other).rows, before.rows, check_exact=True)


def oracle(site, window, follow_up):
    period = {p: (start, end) for p, start, end in site["observation_period"]}
    death = dict(site["death"])
    for person, index in sorted({(p, d) for p, c, d in site["condition_occurrence"] if c == 1}):
        until = min(period[person][1], death.get(person, 999))
        if not period[person][0] <= index <= until:
            continue
        own = {
            table: [row[2:] for row in site[table] if row[:2] == (person, 2)]
            for table in ("condition_occurrence", "drug_exposure", "measurement")
        }
        days = set(range(index + window[0], index + window[1] + 1))
        values = [(d, v * (unit - 4)) for d, v, unit in own["measurement"] if d in days]
        drug = any(days & set(range(start, end + 1)) for start, end in own["drug_exposure"])
        last = mean(v for d, v in values if d == max(values)[0]) if values else None
        binary = event = time = None
        for day in range(follow_up[0], follow_up[1] + 1):
            if index + day > until:
                break
            event, time = int((index + day,) in own["condition_occurrence"]), day
            if event or day == follow_up[1]:
                binary = event
                break
        yield (person, index), (last, int(drug), binary, event, time)


@settings(max_examples=15, phases=NO_SHRINKING)
@given(seeds, baselines, follow_ups)
def test_columns_match_an_oracle(build, seed, window, follow_up):
    site = random_site(seed)
    unit = {"unit_concept_id": 5, "unit_factors": {6: 2}}
    outcome = {"condition": TWO, "window": follow_up}
    built = build(
        {
            "occurrence": "every",
            "features": {
                "last": {"measurement": TWO, "value": "last", "window": window, **unit},
                "drug": {"drug": TWO, "window": window},
            },
            "outcomes": {"binary": outcome, "event": outcome | {"time": "time"}},
        },
        **site,
    )
    expected = dict(oracle(site, window, follow_up))
    assert built.entries() == list(expected)
    for row, right in zip(built.rows.rows(), expected.values(), strict=True):
        assert row[2:] == pytest.approx(right)


def test_neither_row_order_nor_grouping_changes_a_result(build, monkeypatch):
    site = random_site(1)
    measures = {"lab": {"measurement": TWO, "value": "mean", "window": ["any", 0]}}
    cohort = baseline([-30, 0]) | {
        "visits": {"condition": TWO, "dropout_after": 20, "measures": measures}
    }
    whole = build(cohort, **site)
    monkeypatch.setattr(extract, "ROWS_IN_MEMORY", 500)
    parts = build(cohort, **{table: rows[::-1] for table, rows in site.items()})
    assert_frame_equal(parts.rows, whole.rows, check_exact=True)
    assert_frame_equal(parts.attrition, whole.attrition)
