import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit, softmax
from scipy.stats import linregress
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from omoptwin.metrics import prediction


def risks(count, seed, sharpness=1.0):
    rng = np.random.default_rng(seed)
    odds = rng.normal(-1, 1.2, count)
    return rng.random(count) < expit(odds), expit(sharpness * odds)


def three_classes():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(400, 3))
    return (scores + rng.gumbel(size=scores.shape)).argmax(1), softmax(scores, 1)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=40))
def test_auc_with_ties_is_scikit_learns(pairs):
    event, risk = map(np.array, zip(*pairs, (True, 2), (False, 3), strict=True))
    assert prediction.binary_auc(event, risk).value == pytest.approx(
        metrics.roc_auc_score(event, risk)
    )


def test_auc_error_is_delongs():
    event, risk = risks(300, 1)
    wins = (np.sign(risk[event, None] - risk[~event]) + 1) / 2
    variance = wins.mean(1).var(ddof=1) / event.sum() + wins.mean(0).var(ddof=1) / (~event).sum()
    assert prediction.binary_auc(event, risk).error == pytest.approx(variance**0.5, rel=0.01)


def test_auc_of_several_classes_and_of_folds():
    y, p = three_classes()
    assert prediction.auc(y, p).value == pytest.approx(
        metrics.roc_auc_score(y, p, multi_class="ovr")
    )
    folds = np.arange(400) % 4
    each = [
        metrics.roc_auc_score(y[folds == f], p[folds == f], multi_class="ovr") for f in range(4)
    ]
    assert prediction.auc(y, p, folds).value == pytest.approx(np.mean(each))


def test_stated_errors_are_the_spread_over_samples():
    def scores(seed):
        event, risk = risks(600, seed)
        noisy = expit(logit(risk) + np.random.default_rng(seed + 999).normal(0, 0.7, 600))
        y, folds, p = event.astype(int), np.arange(600) % 5, np.c_[1 - risk, risk]
        return [
            prediction.auc(y, p, folds) - prediction.auc(y, np.c_[1 - noisy, noisy], folds),
            prediction.skill((risk - y) ** 2, (y.mean() - y) ** 2),
            prediction.calibration_slope(event, risk),
            prediction.root_mean((risk - y) ** 2),
        ]

    for samples in zip(*map(scores, range(120)), strict=True):
        stated = np.mean([score.error for score in samples])
        assert stated == pytest.approx(np.std([score.value for score in samples]), rel=0.2)


def test_slopes_match_regressions():
    event, risk = risks(2000, 2, sharpness=2)
    fitted = LogisticRegression(C=np.inf, tol=1e-8).fit(logit(risk)[:, None], event).coef_.item()
    assert prediction.calibration_slope(event, risk).value == pytest.approx(fitted, abs=1e-3)
    assert fitted == pytest.approx(0.5, abs=0.07)
    assert prediction.slope(event * 1.0, risk).value == pytest.approx(linregress(risk, event).slope)
    assert np.isnan(prediction.calibration_slope(event, np.full(2000, 0.3)).value)


def test_brier_and_decisions_match_scikit_learn():
    event, risk = risks(500, 3)
    cases = [(event.astype(int), np.c_[1 - risk, risk], "binary"), (*three_classes(), "macro")]
    assert prediction.brier_losses(*cases[0][:2]).mean() == pytest.approx(
        metrics.brier_score_loss(event, risk)
    )
    for y, p, average in cases:
        found = prediction.decision_scores(prediction.confusion(y, p))
        expected = metrics.precision_recall_fscore_support(y, p.argmax(1), average=average)[:3]
        assert list(found.values()) == pytest.approx([(y == p.argmax(1)).mean(), *expected])


def test_roc_curve_is_the_best_sensitivity_within_each_rate():
    event, risk = risks(333, 4)
    rates, sensitivities, _ = metrics.roc_curve(event, risk, drop_intermediate=False)
    expected = [
        sensitivities[rates <= rate + 1e-12].max() for rate in prediction.FALSE_POSITIVE_RATES
    ]
    assert prediction.roc_curve(event, risk) == pytest.approx(expected)


def test_calibration_groups_count_what_they_reveal():
    event = np.r_[np.arange(20) < 2, np.ones(20, bool)]
    groups = prediction.calibration_curve(event, np.repeat([0.1, 0.9], 20))
    assert groups.observed.tolist() == [0.1, 1.0]
    assert groups.people.tolist() == [2, 20]
