import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pydantic import ValidationError

from omoptwin.errors import InputError
from omoptwin.nn.columns import fit_columns
from omoptwin.studies.trials.dag import ancestors, default_graph, given_graph
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.population import completed


@pytest.fixture(scope="module")
def trial(kit):
    return kit.follow(kit.patients(400, 1), 1)


def counts(prepared, flow):
    return dict(prepared.context["attrition"].filter(flow=flow).select("step", "count").rows())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dag": [["age", "gfr"], ["gfr", "crp"], ["crp", "age"]]}, "cycle: .*age"),
        ({"dag": [["age", "grf"]]}, "Did you mean 'gfr'"),
        ({"dag": [["age", "arm"]]}, "randomised"),
        ({"dag": [["arm", "gfr"]]}, "before randomisation"),
        ({"condition_on": ["bmi"]}, "no covariate"),
        ({"covariates": ["age", "died"]}, "named twice"),
        ({"outcome": "died", "time": "days"}, "either 'time' and 'event', or 'outcome'"),
        ({"outcome": "died", "horizon": 5}, "'horizon' needs"),
    ],
)
def test_bad_settings_are_refused_up_front(kit, trial, settings, message):
    with pytest.raises(ValidationError, match=message):
        kit.prepared(trial, **settings)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({}, {"control": "placbo"}, "Did you mean 'placebo'"),
        ({"arm": pl.lit("placebo")}, {}, "2 to 10 arms"),
        ({"died": pl.col("died") + 1}, {}, "event_values"),
        ({}, {"event_values": "2"}, "no value '2'"),
        ({"died": 0}, {}, "at least 10 patients with the event"),
        ({"died": pl.col("arm") == "placebo"}, {}, "arm 'drug' needs at least 3"),
        ({"age": 60}, {"covariates": "age"}, "none of the covariates varies"),
        ({}, {"horizon": 1}, "by the horizon"),
        ({"days": pl.lit("soon")}, {}, "must hold numbers"),
        ({"days": -1}, {}, "fewer than 50 patients"),
    ],
)
def test_bad_trials_are_refused(kit, trial, change, settings, message):
    with pytest.raises(InputError, match=message):
        kit.prepared(trial.with_columns(**change), **settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sex": pl.col("sex").replace({"F": "female", "M": "male"})}, "never has the trial's"),
        ({"sex": pl.col("sex").replace({"F": "female"})}, "never has the trial's 'F'"),
        ({"gfr": pl.col("gfr") / 60}, "'gfr' that the trial has"),
        ({"age": pl.lit("old")}, "leave it out of 'condition_on'"),
    ],
)
def test_a_target_in_other_units_is_refused(kit, trial, change, message):
    with pytest.raises(InputError, match=message):
        kit.prepared(trial, kit.patients(100, 2).with_columns(**change))


def test_too_many_twin_rows_are_refused(kit, trial):
    with pytest.raises(InputError, match="'twins' asks for more"):
        kit.prepared(trial, kit.patients(25_000, 2), twins=1000)


def test_training_ignores_row_order_and_the_target_itself(kit, trial):
    one, other = (
        kit.patients(300, seed, age).select("sex", "age") for seed, age in ((2, 66), (3, 55))
    )
    _, first = kit.prepared(trial, one)
    _, second = kit.prepared(trial.reverse(), other.rename({"age": "AGE"}))
    for name, table in first.training.items():
        assert_frame_equal(table, second.training[name])
    _, turned = kit.prepared(trial, one.reverse())
    assert_frame_equal(first.context["completed"], turned.context["completed"])


def test_every_exclusion_is_counted(kit, trial):
    row = pl.int_range(pl.len())
    holed = trial.with_columns(
        arm=pl.when(row >= 7).then("arm"),
        days=pl.when(row.is_between(7, 9)).then(-1).when(row != 10).then("days"),
    )
    target = pl.DataFrame(
        {"age": [60] * 40 + [130] * 6, "sex": ["f"] * 29 + ["M"] + ["X"] * 8 + [None] * 8}
    )
    _, prepared = kit.prepared(holed, target)
    assert list(counts(prepared, "trial patients").values())[:4] == [400, 393, 392, 389]
    assert list(counts(prepared, "target patients").values()) == [46, 40, 32, 2]
    assert set(prepared.context["completed"]["sex"]) == {"F", "M"}


def test_the_horizon_censors_and_event_values_keep_their_spelling(kit, trial):
    status = trial.with_columns(died=pl.when(died=1).then(2).otherwise(pl.col("age") % 5 // 4))
    _, prepared = kit.prepared(status, event_values="2", horizon=300)
    patients = prepared.training["patients"]
    assert patients["days"].max() == 300
    assert set(patients["died"]) == {0, 2}
    assert (patients["died"] == 2).sum() == trial.filter(pl.col("days") <= 300)["died"].sum()


def test_the_most_different_covariates_are_chosen(kit, trial):
    target = kit.patients(500, 2).with_columns(pl.col("gfr") + 12, sex=pl.lit("F"))
    _, prepared = kit.prepared(trial, target, most_different=2)
    assert Design.of(prepared.training).conditioned == ["sex", "gfr"]


def test_gaps_in_the_target_are_filled_from_the_target(kit, trial):
    whole = kit.patients(3000, 2).select("age", pl.col("gfr") - 15)
    lacking = pl.col("age") + 30 * np.random.default_rng(0).random(3000) > 80
    _, expected = kit.prepared(trial, whole)
    _, prepared = kit.prepared(trial, whole.with_columns(gfr=pl.when(~lacking).then("gfr")))
    filled = prepared.context["completed"]["gfr"]
    assert not filled.has_nulls()
    assert filled.mean() == pytest.approx(expected.context["completed"]["gfr"].mean(), abs=1.5)


def test_covariates_that_go_missing_together_keep_their_spread():
    rng = np.random.default_rng(0)
    labs = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 4000)
    labs[rng.random(4000) < 0.3] = np.nan
    frame = pl.DataFrame(labs, ["a", "b"]).fill_nan(None).with_columns(c=rng.normal(size=4000))
    filled = completed(frame, fit_columns(frame, {}), rng).to_numpy()[np.isnan(labs[:, 0]), :2]
    assert np.cov(filled.T) == pytest.approx(np.array([[1, 0.9], [0.9, 1]]), abs=0.12)


NAMES = list("abcdef")


@given(st.permutations(NAMES), st.sets(st.sampled_from(NAMES)), st.sets(st.integers(0, 35)))
def test_graphs_put_conditions_first_and_lose_no_edge(causal, conditioned, picks):
    edges = [(causal[k // 6], causal[k % 6]) for k in picks if k // 6 < k % 6]
    correlations = np.random.default_rng(len(picks)).uniform(-1, 1, (6, 6))
    own, usual = (
        given_graph(NAMES, conditioned, edges),
        default_graph(NAMES, conditioned, correlations),
    )
    for order, found in (own, usual):
        assert set(order[: len(conditioned)]) == conditioned
        assert all(order.index(a) < order.index(b) for a, b in found)
    assert set(map(frozenset, own[1])) == set(map(frozenset, edges))
    assert all(e in own[1] for e in edges if e[0] in conditioned or e[1] not in conditioned)
    order, found = usual
    parents = [[order.index(a) for a, b in found if b == name] for name in order]
    assert ancestors(parents) == [list(range(k)) for k in range(6)]
