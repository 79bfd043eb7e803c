from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from one_row_each import judged
from polars.testing import assert_frame_equal
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import omoptwin
from omoptwin.demo.planted import confounded_stays
from omoptwin.errors import InputError
from omoptwin.nn.training import generator
from omoptwin.studies.treatments.fitting import fit_networks, score_network
from omoptwin.studies.treatments.recipes import default_recipe, paper_recipe
from omoptwin.studies.treatments.twin import TreatmentsTwin

NEW = confounded_stays(1000, 201)


def curved(count=3000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 12))
    inputs = np.c_[x, rng.random((count, 2)) < expit(x[:, :2])].astype(np.float32)
    odds = 3 * np.abs(x[:, 0] + x[:, 1]) - 3 - inputs[:, -1]
    return inputs, (rng.random(count) < expit(odds)).astype(int), np.arange(count) < 2000


@pytest.mark.parametrize("make", [default_recipe, paper_recipe])
def test_each_network_alone_beats_logistic_regression(make):
    x, y, known = curved()
    recipe = make(2000, 12, 2, "standard")
    model = fit_networks(recipe, x, y, [known], generator(1))[0][0]
    ours = roc_auc_score(y[~known], score_network(model, x[~known], binary=True)[:, 1])
    linear = LogisticRegression().fit(x[known], y[known]).decision_function(x[~known])
    assert ours > max(roc_auc_score(y[~known], linear) + 0.15, 0.8)


@pytest.mark.parametrize("make", [default_recipe, paper_recipe])
def test_the_adversary_trains_the_generator(make):
    x, y, known = curved()
    recipe = replace(make(2000, 12, 2, "quick"), steps=5)
    biases = [
        fit_networks(replace(recipe, adversarial=on, steps=steps), x, y, [known], generator(1))[0][
            0
        ]["generator.layers.1.bias"]
        for on, steps in ((True, 0), (False, 5), (True, 5))
    ]
    assert (biases[0] == biases[1]).all()
    assert (biases[0] != biases[2]).all()


def test_confounding_is_removed(sound):
    truth = sound.rows["effect"].mean()
    for name, effect in (("active", truth), ("inert", 0)):
        assert (
            sound.figure("effect", item=name)["low"]
            < effect
            < sound.figure("effect", item=name)["high"]
        )
        assert sound.figure("crude_difference", "real", item=name)["low"] > effect + 0.04
    assert sound.figure("eff", item="active")["value"] > sound.figure("eff", item="inert")["high"]
    assert judged(sound.found) == ("usable", set())


def test_predictions_from_the_stored_model(sound, tmp_path):
    sound.trained.save(tmp_path)
    twin = omoptwin.load(tmp_path)
    scores = twin.predict(NEW)
    assert scores.columns == ["id", "prediction", "difference_active", "difference_inert"]
    assert scores.select(pl.corr("difference_active", NEW["effect"])).item() > 0.8
    on, off = (
        twin.predict(NEW.with_columns(active=pl.lit(a)))["prediction"] for a in ("yes", "no")
    )
    assert (on - off - scores["difference_active"]).abs().max() < 1e-5
    assert_frame_equal(twin.predict(NEW.reverse()).reverse(), scores, abs_tol=1e-5)
    assert twin.predict(NEW.clear()).shape == (0, 4)
    with pytest.raises(InputError, match="does not simulate"):
        twin.simulate(n=5)
    with pytest.raises(InputError, match="no column 'inert'"):
        twin.predict(NEW.drop("inert"))


def test_nothing_is_made_up_for_strange_patients(sound):
    odd = NEW[:3].with_columns(active=pl.Series([None, 1, 1]), x5=pl.Series([0.0, 500.0, None]))
    nulls = TreatmentsTwin(sound.trained.model, {}).predict(odd).select(pl.exclude("id").is_null())
    assert nulls.rows() == [(True, True, True), (False, True, True), (False, False, False)]


def test_bad_models_are_not_to_be_used(sound):
    history = sound.trained.history
    risk = history["held_out"]["default"].to_numpy()[:, 1]

    def with_risks(values, switched):
        held_out = history["held_out"].with_columns(default=np.c_[1 - values, values])
        changed = {"held_out": held_out, "switched": pl.DataFrame({"default": switched})}
        return judged(sound.evaluate(replace(sound.trained, history=history | changed)))

    switched, order = (
        history["switched"]["default"].to_numpy(),
        np.random.default_rng(0).permutation(4000),
    )
    assert "Discrimination" in with_risks(risk[order], switched[order])[1]
    assert "Calibration" in with_risks(expit(3 * logit(risk)), switched)[1]
    blind = (risk + switched[:, 0]) / 2
    assert with_risks(blind, np.c_[blind, blind]) == ("do not use", {"Effects kept"})


def test_an_outcome_of_pure_noise_is_not_to_be_used(study):
    rows = NEW.with_columns(pl.col("outcome").shuffle(1))
    assert "Discrimination" in judged(study(rows).train().found)[1]


def test_effects_are_withheld_without_overlap(study):
    rows = confounded_stays(1500, 3).with_columns(
        by_rule=pl.col("x0") > 0,
        rare=pl.col("id") < 3,
        never=False,
        unrecorded=pl.when(pl.col("id") < 700).then("inert"),
    )
    names = ["active", "by_rule", "rare", "never", "unrecorded"]
    made = study(rows, treatments=names).train()
    assert set(made.found["figures"].filter(metric="effect")["item"]) == {"active"}
    assert judged(made.found)[0] == "use with care"
    assert made.html().count(">withheld<") == 4
    scores = TreatmentsTwin(made.trained.model, {}).predict(rows)
    nulls = [scores[f"difference_{name}"].is_null().mean() for name in names]
    assert nulls == pytest.approx([0, 1, 1, 1, 1], abs=0.1)


def test_a_continuous_outcome_with_the_comparators(study):
    rows = confounded_stays(600, 4, binary=False).with_columns(pl.col("outcome") * 100 + 5000)
    made = study(
        rows.rename({"x1": "x<b>1"}), compare=True, reference_ranges={"x5": (-1, 1)}
    ).train()
    effect = made.figure("effect", item="active")
    assert effect["low"] < 100 * rows["effect"].mean() < effect["high"] < 0
    assert 95 < made.figure("rmse")["value"] < 125
    models = set(made.found["figures"].filter(metric="r_squared")["model"])
    assert {"paper", "dtep", "no_adversary", "network", "regression", "svm"} < models
    assert "x<b>1" not in made.html()
    assert made.found["checks"].filter(check="Balance measurable")["outcome"][0] == "care"
    predicted = TreatmentsTwin(made.trained.model, {}).predict(made.rows)["prediction"]
    assert predicted.mean() == pytest.approx(rows["outcome"].mean(), abs=10)


def test_repeats_leave_the_model_alone(study, monkeypatch):
    once = study(NEW[:300]).train()
    monkeypatch.setattr("omoptwin.studies.treatments.train.REPEATS", {"quick": 2})
    twice = study(NEW[:300]).train()
    assert once.figure("auc")["value"] != twice.figure("auc")["value"]
    for name, array in once.trained.model.tensors.items():
        assert (array == twice.trained.model.tensors[name]).all()


def test_bands_leave_no_confounding_and_an_unknown_sex_is_not_guessed(study):
    rng = np.random.default_rng(0)
    lab = rng.normal(size=3000)
    rows = pl.DataFrame(
        {
            "x_lab": lab,
            "x_sex": rng.choice(["F", "M"], 3000),
            "inert": rng.random(3000) < expit(1.2 * lab),
            "outcome": rng.random(3000) < expit(1.5 * lab - 0.5),
        }
    )
    made = study(rows, id=None, treatments="inert", reference_ranges={"x_lab": (-1.5, 1.5)}).train()
    assert made.figure("effect")["low"] < 0 < made.figure("effect")["high"] < 0.08
    new = pl.DataFrame({"x_lab": [-1.0, 1, 0, 0], "x_sex": ["F", "F", "Female", None], "inert": 0})
    scores = TreatmentsTwin(made.trained.model, {}).predict(new)
    assert scores["prediction"][:2].to_list() == pytest.approx(expit([-2, 1]), abs=0.1)
    assert scores[2:].rows() == [(None, None)] * 2
