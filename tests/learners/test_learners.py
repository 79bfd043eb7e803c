import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import ensemble

from omoptwin.learners import baselines, stored
from omoptwin.learners.crossfit import Fit, assign_folds, select
from omoptwin.learners.encoding import Encoding, pool_rare
from omoptwin.learners.relevance import relevance
from omoptwin.learners.stacking import combine, score_stack
from omoptwin.splits import split


def problem(outputs, count=300):
    rng = np.random.default_rng(outputs)
    x = rng.normal(size=(count, 4)).round(1).astype(np.float32)
    value = x[:, 0] * x[:, 1] + x[:, 2] + rng.normal(size=count)
    return x, value if outputs == 1 else np.digitize(value, [0, 1][: outputs - 1])


@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("name", list(baselines.BASELINES))
def test_stored_arrays_predict_as_scikit_learn_does(name, outputs, monkeypatch):
    kinds = {
        "regression": (baselines.Ridge, baselines.LogisticRegression),
        "forest": (ensemble.RandomForestRegressor, ensemble.RandomForestClassifier),
        "boosting": (
            ensemble.HistGradientBoostingRegressor,
            ensemble.HistGradientBoostingClassifier,
        ),
    }
    kind, fitted = kinds[name][outputs > 1], []
    fit = kind.fit
    monkeypatch.setattr(kind, "fit", lambda self, x, y: fitted.append(self) or fit(self, x, y))
    x, y = problem(outputs)
    scores = stored.score(baselines.BASELINES[name](x[:200], y[:200], 12, 1)[-1], x)
    if outputs == 1:
        assert scores[:, 0] == pytest.approx(fitted[-1].predict(x), abs=1e-5)
    else:
        floor = 0.005 * (name == "forest")
        expected = (fitted[-1].predict_proba(x) + floor) / (1 + floor * outputs)
        assert softmax(scores, 1) == pytest.approx(expected, abs=1e-5)


def test_relevance_finds_the_feature_that_matters():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(0, 20, (3000, 8)), rng.normal(0, 1, 20)
    x = np.eye(20, dtype="f4")[codes].reshape(3000, -1)
    y = (rng.random(3000) < expit(effects[codes[:, 0]])).astype(int)
    (ours,) = relevance(x[:1000], y[:1000], np.repeat(np.arange(8), 20))
    models = [ours, *baselines.regression(x[:1000], y[:1000], 0, 1)]
    losses = [stored.losses(stored.score(model, x[1000:]), y[1000:]).mean() for model in models]
    assert losses[0] < min(losses[1:]) - 0.01


def test_a_fold_has_no_say_in_its_own_candidate():
    folds, y = np.arange(30) % 3, np.zeros(30)
    errors = {"steady": np.ones((30, 1)), "erratic": np.where(folds == 0, 10.0, 0.0)[:, None]}
    fit = select([list(errors)] * 4, lambda name, rows: errors[name][rows], np.arange(30), y, folds)
    assert fit.models == ["erratic", "steady", "steady", "steady"]
    assert fit.held_out[:3, 0].tolist() == [10, 1, 1]


def test_a_folds_outcomes_do_not_reach_its_scores():
    x, y = problem(1)
    folds = np.arange(300) % 3

    def held_out(outcome):
        return baselines.fit_baselines(x, outcome, folds, 6, 1, ["forest"])["forest"].held_out

    changed = held_out(y) != held_out(np.where(folds == 0, -y, y))
    assert not changed[folds == 0].any()
    assert changed[folds != 0].mean() > 0.9


def test_stack_drops_noise_recalibrates_and_restores_a_shift():
    rng = np.random.default_rng(0)
    x = np.c_[rng.normal(size=(20_000, 2)), rng.random(20_000) < 0.5]
    y = (rng.random(20_000) < expit(x[:, 0] - 0.5 * x[:, 2] - 1)).astype(int)

    def member(column, size):
        model = stored.linear(np.outer(np.eye(3)[column], [0, size]), np.zeros(2))
        return Fit(stored.score(model, x), [model] * 4)

    folds = np.arange(20_000) % 3
    fit = combine({"timid": member(0, 0.5), "noise": member(1, 1.0)}, y, folds, x[:, 2:])
    assert fit.models[-1]["stack/weights"] == pytest.approx([0, 2], abs=0.12)
    assert fit.models[-1]["stack/shifts"] == pytest.approx([-0.5], abs=0.12)
    assert fit.rescore(score_stack, x, folds) == pytest.approx(fit.held_out)


@given(st.integers(5, 99), st.integers(0, 2**32 - 1))
def test_no_fold_lacks_a_rare_class(rare, seed):
    y = (np.arange(400) < rare).astype(int)
    counts = np.bincount(assign_folds(pl.Series(range(400)), y, seed)[y == 1], minlength=5)
    assert np.ptp(counts) <= 1


def test_folds_survive_a_refresh_and_a_split_with_the_same_seed():
    ids = pl.Series(range(-1000, 1000))
    assert (assign_folds(ids, None, 1)[:1500] == assign_folds(ids[:1500], None, 1)).all()
    training = ids.filter(split(ids, 1, validation=0, test=0.2) == "train")
    assert np.bincount(assign_folds(training, None, 1)).min() > 250


def test_encoding_of_each_kind_of_column(caplog):
    frame = pl.DataFrame(
        {
            "age": [None, *range(1, 100)],
            "ferritin": np.exp(np.linspace(0, 12, 100)),
            "sex": ["f"] * 70 + ["m"] * 30,
            "ward": ["a", "b", "c", None] * 25,
        }
    )
    encoding = Encoding.from_table(Encoding.fit(frame, {}).table())
    x = encoding.matrix(frame)
    assert x.shape == (100, 2 + 1 + 1 + 4)
    assert x[0, :2].tolist() == [0, 1]
    assert np.diff(x[1:, 0]) == pytest.approx(1 / np.arange(1, 100).std(), abs=1e-5)
    assert abs(np.median(x[:, 2])) < 0.05
    assert x[:, 3].sum() == 30
    new = pl.DataFrame(
        {"AGE": [50, 900], "ferritin": [9.0, 9.0], "sex": ["M", "f"], "ward": ["z", "a"]}
    )
    x, unlike, unreadable = encoding.read(new)
    assert x[:, 3].tolist() == [1, 0]
    assert unlike.tolist() == [False, True]
    assert not unreadable.any()
    assert len(caplog.records) == 2
    assert encoding.read(new.with_columns(sex=pl.Series(["Male", None])))[2].all()
    assert "2 rows have neither 'f' nor 'm', and get no prediction" in caplog.text


def test_rare_codes_are_pooled_whatever_their_order():
    codes = pl.Series("code", [f"c{i}" for i in range(200) for _ in range(6)] + ["once"])
    kept = set(pool_rare(codes).drop_nulls())
    assert len(kept) == 75
    assert kept == set(pool_rare(codes.reverse()).drop_nulls())
