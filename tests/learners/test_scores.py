import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm, sem, t

from omoptwin.metrics.prediction import auc
from omoptwin.report.findings import Findings
from omoptwin.report.masking import mask_figures
from omoptwin.report.page import Figures
from omoptwin.report.prediction import performance_sentence, prediction_sections
from omoptwin.report.scores import SUPERVISED, Repeat, rarer_second, record_predictions


def recorded(y, p, classes):
    findings = Findings()
    repeat = Repeat(np.arange(len(y)) % 5, dict.fromkeys(["default", *SUPERVISED], p))
    record_predictions(findings, *rarer_second(y, [repeat], classes))
    tables = findings.tables()
    outcomes = dict(tables["checks"].select("check", "outcome").rows())
    return Figures(mask_figures(tables["figures"], 5), findings.facts), outcomes


def drawn(scores, rng):
    return (scores + rng.gumbel(size=scores.shape)).argmax(1)


@pytest.mark.parametrize(("events", "shift"), [(5, 0), (10, 0), (25, 0), (10, 1.8)])
def test_auc_intervals_cover_with_few_events(events, shift):
    rng, y = np.random.default_rng(0), (np.arange(200) < events).astype(int)
    found = []
    for _ in range(200):
        risk = expit(rng.normal(shift * y))
        found.append(auc(y, np.c_[1 - risk, risk], np.arange(200) % 5))
    values, margins = np.array([(score.value, score.margin) for score in found]).T
    assert np.mean(abs(values - norm.cdf(shift / 2**0.5)) <= margins) >= 0.92
    assert margins.mean() < 3.5 * values.std()


def test_one_event_in_each_fold_gives_students_interval():
    placements = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
    risk = np.r_[placements, np.repeat(np.linspace(0.0005, 0.9995, 1000), 5)]
    found = auc((np.arange(5005) < 5).astype(int), np.c_[1 - risk, risk], np.arange(5005) % 5)
    assert found.margin == pytest.approx(t.ppf(0.975, 4) * sem(placements), rel=0.01)


def test_of_two_classes_the_rarer_is_scored_and_named():
    y = (np.arange(500) >= 100).astype(int)
    case = np.where(np.arange(500) < 40, 0.9, 0.1)
    figures, _ = recorded(y, np.c_[case, 1 - case], ["case", "control"])
    assert figures.one("recall", model="default")["value"] == pytest.approx(0.4)
    assert set(figures.rows("roc")["subset"]) == {"case"}
    assert "the class 'case'" in prediction_sections(figures)[-1].guide


def test_two_classes_that_are_not_told_apart_are_found():
    rng = np.random.default_rng(0)
    scores = np.c_[rng.normal(0, 4, 1500), rng.normal(0, 0.01, (1500, 2))]
    figures, outcomes = recorded(drawn(scores, rng), softmax(scores, 1), list("abc"))
    assert (outcomes["Discrimination"], outcomes["Classes told apart"]) == ("pass", "care")
    assert figures.one("closest_class_auc", item="b")["value"] == pytest.approx(0.5, abs=0.06)
    assert "mean over the classes" in performance_sentence(figures)


def test_opposite_calibration_faults_do_not_cancel():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(6000, 3)) * [1.5, 1.5, 0]
    figures, outcomes = recorded(
        drawn(scores, rng), softmax(scores * [1.36, 0.32, 1], 1), list("abc")
    )
    assert figures.one("calibration_slope", model="default")["high"] > 0.85
    assert outcomes["Calibration"] != "pass"


def test_a_slope_that_could_be_anything_is_no_pass():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(200, 2)) * 0.15
    outcomes = recorded(drawn(scores, rng), softmax(scores, 1), list("ab"))[1]
    assert outcomes["Calibration measurable"] == "care"
