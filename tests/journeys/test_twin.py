from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import omoptwin
from omoptwin.errors import InputError
from omoptwin.studies.journeys import simulation
from omoptwin.studies.twin import Request

JOURNEY = ["id", "replicate"]
NUMBER = pl.int_range(1, pl.len() + 1).over("id")


@pytest.fixture(scope="module")
def fresh(kit):
    return kit.trial(40, 1).filter(NUMBER <= 2)


def test_new_patients_are_possible_ones(fitted):
    rows, real = fitted.twin.simulate(n=1500, replicates=2), fitted.rows
    assert rows.columns == [*JOURNEY, "day", "age", "arm", *real.columns[4:], "simulated"]
    assert rows.drop("replicate", "simulated").select(real.columns).schema == real.schema
    assert rows.select(JOURNEY).n_unique() == 3000
    assert (
        rows.select(pl.col("day").diff().over(JOURNEY)).drop_nulls()["day"].is_between(20, 40).all()
    )
    assert rows.group_by(JOURNEY).len()["len"].max() == 6
    assert rows.select("id", "age", "arm").n_unique() == 1500
    for name in ("age", "marker", "score"):
        assert rows[name].is_between(real[name].min(), real[name].max()).all()
    completed = rows.filter(status="completed").group_by(JOURNEY).len()["len"]
    assert (completed == 6).mean() > 0.98
    assert rows["score"].is_null().mean() == pytest.approx(0.15, abs=0.03)
    assert rows.drop("score").null_count().sum_horizontal().item() == 0


def test_visits_are_kept_and_continued_and_static_rows_start_from_nothing(fitted, fresh):
    newcomer = pl.DataFrame([{"id": 5, "age": 61.25, "arm": "drug"}], fresh.schema)
    rows = fitted.twin.simulate(pl.concat([fresh, newcomer]), replicates=3)
    kept = rows.filter(~pl.col("simulated"), replicate=2)
    assert_frame_equal(kept.select(fresh.columns[:-1]), fresh.drop("status"))
    assert rows.select(JOURNEY).n_unique() == 41 * 3
    assert rows.select((pl.col("day").diff().over(JOURNEY) > 0).all()).item()
    own = rows.filter(id=5)
    assert own["simulated"].all() and set(own["age"]) == {61.25} and own["day"][0] == 0


def test_batches_are_bounded_and_alike(fitted, fresh, monkeypatch):
    monkeypatch.setattr(simulation, "JOURNEYS_AT_ONCE", 50)
    mixed = pl.concat([fresh.head(1), fresh.tail(1).select("id", "age", "arm")], how="diagonal")
    batches = list(fitted.twin.stream(Request(input=mixed, replicates=120), 1))
    assert [batch.select(JOURNEY).n_unique() for batch in batches] == [50, 50, 50, 50, 40]
    assert pl.concat(batches).select(JOURNEY).n_unique() == 240


def test_twins_respond_to_static_columns(fitted):
    patients = pl.DataFrame({"AGE": [60.0, 60.0], "arm": ["placebo", "Drug"]})
    first = fitted.twin.simulate(patients, replicates=400).filter(day=0)
    placebo, drug = first.group_by("id").agg(pl.col("marker").log().mean()).sort("id")["marker"]
    assert drug - placebo == pytest.approx(1, abs=0.35)


def test_a_saved_study_repeats_itself_whatever_the_order_of_rows(fitted, fresh, tmp_path):
    fitted.trained.save(tmp_path)
    loaded, shuffled = omoptwin.load(tmp_path), fresh.sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(loaded.simulate(shuffled), fitted.twin.simulate(fresh))
    # The ending is the answer: it must not be read.
    assert_frame_equal(loaded.predict(shuffled), fitted.twin.predict(fresh.drop("status")))
    assert not loaded.simulate(fresh, seed=2).equals(loaded.simulate(fresh))


def test_risks_follow_the_planted_hazard_and_completion_is_no_drop_out(kit, fitted):
    rows = kit.trial(150, 2).filter(pl.col("id") // 2**45 % 6 + 1 >= NUMBER)
    watch = fitted.twin.predict(rows).join(rows.unique("id", keep="last"), on="id")
    active, done = watch.filter(pl.col("visits") < 6), watch.filter(visits=6)
    truth = kit.toxicity(active["marker"].to_numpy()) + 0.04
    assert np.abs(active["dropout_risk"] - truth).mean() < 0.05
    assert np.corrcoef(active["dropout_risk"], truth)[0, 1] > 0.8
    assert set(active.filter(pl.col("marker") > 2)["likely_reason"]) == {"toxicity"}
    assert (watch["dropout_risk_horizon"] >= watch["dropout_risk"] - 1e-9).all()
    assert (watch["last_visit_low"] >= watch["visits"]).all()
    assert set(done["last_visit_high"]) == {6} and done["dropout_risk"].mean() < 0.05


def test_the_watch_list_agrees_with_counting_twins(fitted, fresh):
    some = fresh.head(8)
    watch = fitted.twin.predict(some)
    journeys = fitted.twin.simulate(some, replicates=3000).group_by(JOURNEY)
    ended = journeys.agg(more=pl.sum("simulated"), n=pl.len(), out=pl.last("status") != "completed")
    counted = ended.group_by("id").agg(
        dropout_risk=(pl.col("out") & (pl.col("more") == 0)).mean(),
        dropout_risk_horizon=(pl.col("out") & (pl.col("more") < 3)).mean(),
        last_visit=pl.median("n"),
    )
    for name, margin in (("dropout_risk", 0.03), ("dropout_risk_horizon", 0.1), ("last_visit", 1)):
        assert (watch[name] - counted.sort("id")[name]).abs().max() <= margin


def test_an_unexpected_or_unfamiliar_value_is_pointed_out(fitted, caplog):
    steady = {"age": 60.0, "arm": "drug", "marker": 1.5, "score": 47, "grade": "severe"}
    visits = [{"id": id, "day": day, **steady} for id in (1, 2, 3) for day in (0, 30, 60)]
    visits[5]["score"], visits[8]["grade"] = 70, "unheard of"
    calm, odd, unknown = fitted.twin.predict(pl.DataFrame(visits)).to_dicts()
    assert calm["deviation"] < 1.5 < 3 < odd["deviation"] and odd["deviating_measure"] == "score"
    assert unknown["outside_training"] and not calm["outside_training"]
    assert "'grade' are unlike any in training" in caplog.text


def test_patients_without_a_visit_get_no_risk_for_the_next(fitted, fresh):
    watch = fitted.twin.predict(fresh.select("id", "age", "arm").head(3))
    assert watch["dropout_risk"].is_null().all() and watch["last_visit"].is_between(1, 6).all()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.clear(), "no rows"),
        (lambda rows: rows.drop("score"), "no column 'score'"),
        (lambda rows: rows.drop("day"), "no column 'day'"),
        (lambda rows: rows.with_columns(day=None), "measures without a 'day'"),
        (lambda rows: rows.with_columns(id=None), "rows without 'id'"),
        (lambda rows: rows.with_columns(pl.col("day").cast(pl.Date)), "must hold numbers"),
        (lambda rows: rows.with_columns(pl.col("score") * 17), "most values of 'score'"),
        (lambda rows: rows.with_columns(arm=pl.lit("A")), "most values of 'arm'"),
        (lambda rows: rows.with_columns(marker=pl.lit("high")), "'marker' must hold numbers"),
    ],
)
def test_unusable_input_is_refused(fitted, fresh, spoil, message):
    with pytest.raises(InputError, match=message):
        fitted.twin.predict(spoil(fresh))


@pytest.mark.parametrize("active", ["active", None])
def test_patients_still_in_the_study_dilute_no_risk(kit, active):
    rows = kit.trial(900, 3)
    cut = pl.col("id") // 2**45 % 6 + 1
    censored = (cut <= pl.len().over("id")) & (cut < 6)
    rows = rows.with_columns(pl.when(~censored).then("status").otherwise(pl.lit(active))).filter(
        cut >= NUMBER
    )
    dropout = kit.SETTINGS["dropout"] | {"ongoing": active or ""}
    twin, whole = kit.study(rows, dropout=dropout).twin, kit.trial(3000, 4)
    journeys = twin.simulate(n=3000).unique("id")
    assert journeys["status"].eq_missing(active).mean() < 0.03
    share, truth = (
        own["status"].eq_missing("completed").mean() for own in (journeys, whole.unique("id"))
    )
    assert rows.unique("id")["status"].eq_missing("completed").mean() < truth - 0.3
    assert share == pytest.approx(truth, abs=0.08)


@pytest.mark.parametrize("origin", [date(2020, 1, 1), datetime(2020, 1, 1, 8, 30)])
def test_dates_run_forward_and_the_calendar_changes_no_risk(kit, origin):
    start = pl.col("id") // 2**45 % 100
    rows = kit.trial(100, 0).with_columns(day=origin + pl.duration(days=pl.col("day") + start))
    twin = kit.study(rows.drop("status"), static=[], dropout=None).twin
    some = rows.filter(NUMBER <= 2).head(10)
    now, later = (
        twin.predict(some),
        twin.predict(some.with_columns(pl.col("day").dt.offset_by("4y"))),
    )
    assert_frame_equal(now.select("end_risk"), later.select("end_risk"))
    assert now["dropout_risk"].is_null().all()
    for journeys in (twin.simulate(some), twin.simulate(n=20)):
        assert journeys["day"].dtype == rows["day"].dtype
        gaps = journeys.select(pl.col("day").diff().over("id").dt.total_days())["day"]
        assert gaps.is_between(20, 40).all()


def test_a_measure_taken_off_schedule_warns_and_one_on_schedule_does_not(kit):
    rows = kit.trial(600, 5)
    leaving = pl.col("id").is_last_distinct() & (pl.col("status") != "completed")
    twin = kit.study(rows.with_columns(pl.when((NUMBER % 2 == 1) | leaving).then("marker"))).twin
    steady = {"age": 60.0, "arm": "placebo", "score": 54, "grade": "mild"}
    markers = {1: [0.6, 0.6], 2: [0.6, None, 0.6]}
    visits = [
        {"id": id, "day": 30 * k, "marker": marker, **steady}
        for id, own in markers.items()
        for k, marker in enumerate(own)
    ]
    off_schedule, on_schedule = twin.predict(pl.DataFrame(visits))["dropout_risk"]
    assert off_schedule > 2 * on_schedule and on_schedule < 0.15
