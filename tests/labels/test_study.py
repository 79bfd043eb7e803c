import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from one_row_each import judged
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp

import omoptwin
from omoptwin.errors import InputError
from omoptwin.metrics.prediction import Score
from omoptwin.report.masking import mask_figures
from omoptwin.report.page import Figures
from omoptwin.studies.labels.curves import over_draws
from omoptwin.studies.labels.twin import LabelsTwin

CLASSES = ["<severe>", "mild", "none"]


def judged_quickly(sound, monkeypatch, **changes):
    monkeypatch.setattr("omoptwin.studies.labels.evaluate.tsne_density", lambda *_, **__: {})
    return judged(sound.evaluate(**changes))


def test_unlabelled_patients_help_and_the_verdict_is_usable(sound):
    assert sound.figure("auc_difference", "network")["low"] > 0
    assert sound.figure("auc_difference")["low"] > 0
    assert judged(sound.found) == ("usable", set())
    # One half-sample alone shows a clear gain here, and the other two show none.
    assert sound.figure("last_doubling")["low"] < 0 < sound.figure("last_doubling")["value"]
    html = sound.html()
    assert "It is unclear whether more labels would help" in html
    assert "<severe>" not in html


def test_new_patients_are_scored_as_well_as_promised(sound, charts, tmp_path):
    sound.trained.save(tmp_path)
    twin, new = omoptwin.load(tmp_path), charts[3000:]
    scores = twin.predict(new)
    assert scores.columns == ["id", "prediction", *(f"probability_{name}" for name in CLASSES)]
    accuracy = (scores["prediction"] == new["truth"]).mean()
    assert accuracy == pytest.approx(sound.figure("accuracy")["value"], abs=0.06)
    assert scores[:, 2:].max_horizontal().mean() == pytest.approx(accuracy, abs=0.04)
    assert_frame_equal(twin.predict(new[7]), scores[7], abs_tol=1e-5)
    assert twin.predict(new.clear()).shape == (0, 5)

    shutil.rmtree(tmp_path / "private")
    assert omoptwin.load(tmp_path).simulate(n=3).height == 3
    with pytest.raises(InputError, match="`private` folder"):
        omoptwin.load(tmp_path).predict(new)


def test_predict_agrees_with_the_published_predictions(sound):
    outside = sound.prepared.training["people"].filter(~pl.col("in_graph"))["key"]
    published = (
        sound.samples["predictions"].filter(pl.col("id").is_in(outside.implode())).sort("id")
    )
    again = LabelsTwin(sound.trained.model, sound.trained.private).predict(
        sound.rows[published["id"]]
    )
    assert_frame_equal(again, published.drop("labelled"), abs_tol=1e-4)
    edges = sound.prepared.training["graph"]
    assert not set(outside) & {*edges["source"], *edges["target"]}
    assert edges["weight"].is_between(0, 1, closed="right").all()


def test_the_charts_to_label_are_those_most_often_wrong(sound):
    truth, listed = sound.rows["truth"], sound.samples["to_label"]
    assert sound.rows["label"].gather(listed["id"]).is_null().all()
    top, everyone = (
        (t["prediction"] != truth.gather(t["id"])).mean()
        for t in (listed[:40], sound.samples["predictions"])
    )
    assert top > 2 * everyone


def test_generated_rows_are_valid_and_like_the_real_ones(sound):
    twin, real = LabelsTwin(sound.trained.model, {}), sound.rows
    rows = twin.simulate(n=20_500)
    assert rows.height == 20_500
    assert rows.schema == real.select(rows.columns).schema
    assert set(rows["x_ward"]) == set(real["x_ward"])
    assert set(rows["label"]) == set(CLASSES)
    assert rows["x_lab"].min() >= 0
    assert rows["x_lab"].is_null().mean() == pytest.approx(0.2, abs=0.03)
    assert ks_2samp(rows["x_lab"].drop_nulls(), real["x_lab"].drop_nulls()).statistic < 0.03
    assert_frame_equal(twin.simulate(n=50, seed=3), twin.simulate(n=50, seed=3))


def test_generators_are_judged(sound, charts, monkeypatch):
    def verdict(rows):
        return judged_quickly(sound, monkeypatch, samples={"synthetic": rows})

    fresh = charts[3000:]
    assert verdict(fresh) == ("usable", set())
    assert verdict(sound.rows)[1] >= {"Exact copies", "Near copies"}
    shuffled = fresh.select(pl.col(name).shuffle(seed) for seed, name in enumerate(fresh.columns))
    assert verdict(shuffled) == ("do not use", {"Generated associations"})
    assert verdict(fresh.with_columns(x_flag=True)) == ("do not use", {"Generated frequencies"})


def test_a_useless_classifier_is_not_to_be_used(sound, monkeypatch):
    history = sound.trained.history
    useless = history["held_out"].with_columns(pl.col("default").shuffle(0))
    trained = replace(sound.trained, history=history | {"held_out": useless})
    assert "Discrimination" in judged_quickly(sound, monkeypatch, trained=trained)[1]


def test_noise_for_labels_on_chosen_charts(study, charts):
    """No label may leak into its own held-out score, through any model."""
    noise = pl.Series(np.random.default_rng(0).integers(0, 2, 900).astype(float))
    made = study(
        charts[:900].with_columns(label=pl.when(pl.col("x0") > 0).then(noise)), compare=True
    ).train()
    aucs = made.found["figures"].filter(metric="auc")
    assert {"paper", "no_adversary", "svm", "propagation", "spreading", "gcn"} < set(aucs["model"])
    assert aucs["value"].max() < 0.58
    assert "Discrimination" in judged(made.found)[1]
    assert made.found["checks"].filter(check="Labelled like unlabelled")["outcome"][0] == "care"
    assert made.samples["predictions"].columns[2:4] == ["probability_0", "probability_1"]
    assert "Density gap (paper)" in made.html()
    assert "only 10 of its 20,000 steps" in made.html()


def test_the_smallest_study(study):
    rows = pl.DataFrame({"x": ["a", "b"] * 25, "label": ["p", "q"] * 5 + [None] * 40})
    made = study(rows, id=None).train()
    assert made.samples["predictions"].sort("row")["prediction"].to_list() == ["p", "q"] * 25
    assert "Information" in judged(made.found)[1]
    assert "too few labels" in made.html()
    twin = LabelsTwin(made.trained.model, made.trained.private)
    scores = twin.predict(pl.DataFrame({"x": ["b", "c", None]}))
    assert scores["prediction"][0] == "q"
    assert scores[1:].rows() == [(None, None, None)] * 2


def test_label_rates_go_as_far_as_the_labels(sound, monkeypatch):
    from omoptwin.studies.labels import curves
    from omoptwin.studies.labels.cases import Cases
    from omoptwin.studies.labels.links import Links
    from omoptwin.studies.labels.models import Population

    monkeypatch.setattr(curves, "DRAWS", 1)
    training, run = sound.prepared.training, sound.run.model_copy(update={"effort": "quick"})
    points = curves.label_rates(Population(Cases.of(training), Links.read(training["links"]), run))
    assert {point[2] for point in points} == {5}
    assert next(point[3] for point in points if point[1] == "default") > 0.8


def test_without_an_id_the_order_of_equal_patients_tells_nothing_of_their_labels(study):
    cells = np.random.default_rng(0).integers(0, 2, (600, 4))
    rows = pl.DataFrame(cells, ["x0", "x1", "x2", "label"])
    training = study(rows, id=None).prepared.training
    ordered = training["features"].hstack(training["labels"])
    like_the_last = ordered.select(pl.col("label").diff().over("x0", "x1", "x2") == 0)
    assert like_the_last.mean().item() == pytest.approx(0.5, abs=0.07)


def test_the_gain_allows_for_which_charts_were_drawn():
    gain = over_draws([Score(value, np.zeros(50)) for value in (0.0, 0.1, 0.2)])
    assert (gain.low, gain.high) == pytest.approx((0.1 - 0.196, 0.1 + 0.196), abs=1e-4)


@pytest.mark.parametrize(
    ("value", "advice"), [(0.1, "are likely"), (0.0, "are unlikely"), (-0.15, "It is unclear")]
)
def test_advice_follows_the_gain_but_not_a_clear_loss(sound, value, advice):
    figures, gain = mask_figures(sound.found["figures"], 5), pl.col("metric") == "last_doubling"
    planted = figures.filter(gain).with_columns(value=value, low=value - 0.005, high=value + 0.005)
    changed = pl.concat([figures.filter(~gain), planted])
    assert advice in sound.call("report", Figures(changed, {})).answer
