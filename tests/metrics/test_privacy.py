import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from omoptwin.metrics.attacks import Release, attack, by_folds
from omoptwin.metrics.copies import find_copies, halved_copies
from omoptwin.report.audit import TESTS, record_audit
from omoptwin.report.findings import Findings, verdict

FEATURES = np.array([0, 1, 2, 3, 4, 5, 6, 7, 7, 7])
EVERY_CHECK = {test.check for test in TESTS}


def people(n, seed):
    """Correlated numbers, one of them skewed, a flag and a category."""
    rng = np.random.default_rng(seed)
    z = rng.multivariate_normal(np.zeros(8), 0.7 * np.eye(8) + 0.3, n)
    category = np.eye(3)[np.digitize(z[:, 7], [-0.5, 0.8])]
    return np.c_[z[:, :5], np.exp(z[:, 5]), z[:, 6] > 1, category]


def jittered(rows, sd):
    return rows + np.random.default_rng(9).normal(0, sd, rows.shape) * (FEATURES < 6)


def failing(release):
    findings = Findings()
    record_audit(findings, find_copies(*release, 0), attack([release], FEATURES, 0))
    checks = findings.tables()["checks"]
    assert set(checks.filter("privacy")["check"]) == EVERY_CHECK
    return set(checks.filter(outcome="fail")["check"])


TRAINING, HELD_OUT = people(1500, 0), people(600, 1)


def test_a_generator_that_copies_fails_every_check():
    assert failing(Release(TRAINING, HELD_OUT, TRAINING)) == EVERY_CHECK


@pytest.mark.parametrize("sd", [0.01, 0.1])
@pytest.mark.parametrize("copies_of_each", [1, 20])
def test_a_little_noise_hides_only_the_exact_copies(sd, copies_of_each):
    synthetic = jittered(TRAINING.repeat(copies_of_each, 0), sd)
    assert failing(Release(TRAINING, HELD_OUT, synthetic)) == EVERY_CHECK - {"Exact copies"}


def test_rough_copies_of_unusual_people_are_found_by_the_distance_ratio():
    scaled = TRAINING / TRAINING.std(0)
    lonely = np.sort(cdist(scaled, scaled))[:, 1].argsort()[-100:]
    synthetic = np.r_[jittered(TRAINING[lonely].repeat(4, 0), 0.4), people(1600, 2)]
    found = failing(Release(TRAINING, HELD_OUT, synthetic))
    assert "Neighbour-distance ratio" in found and "Near copies" not in found


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(20, 400), st.integers(5, 200), st.booleans())
def test_an_independent_real_sample_passes(seed, training, held_out, discrete):
    rows = people(training + held_out + 500, seed)
    parts = np.split(rows > 0.5 if discrete else rows, [training, training + held_out])
    assert not failing(Release(*(part * 1.0 for part in parts)))


def test_distances_and_membership_equal_a_brute_force():
    training, held_out, fake = people(80, 3), people(80, 4), jittered(people(80, 3), 0.5)
    found = find_copies(training, held_out, fake, 0)
    for side, rows in enumerate((fake, held_out)):
        nearest = np.sort(cdist(rows, training, "seuclidean", V=training.var(0)))
        assert found.distance[side] == pytest.approx(np.median(nearest[:, 0]), abs=1e-4)
        assert found.ratio[side] == pytest.approx(np.median(nearest[:, 0] / nearest[:, 1]), 1e-4)
    real = np.r_[training, held_out]
    own, theirs = (np.sort(cdist(real, r, "seuclidean", V=real.var(0))) for r in (real, fake))
    expected = roc_auc_score(np.arange(160) < 80, own[:, 1] / theirs[:, 0])
    membership = attack([Release(training, held_out, fake)], FEATURES, 0).membership
    assert membership.found == pytest.approx(expected, abs=1e-3)
    # Mann and Whitney's standard error without ties.
    assert membership.limit == pytest.approx(0.5 + 3.0902 * (161 / 12 / 80**2) ** 0.5, abs=1e-4)


def test_unrelated_values_are_guessed_as_often_as_chance_has_it():
    training, held_out = np.random.default_rng(0).normal(size=(2, 1500, 6))
    guessed = attack([Release(training, held_out, training)], np.arange(6), 0).attributes
    # Two standard normals lie within 0.25 of each other with probability 0.1403.
    assert guessed.found == 1 and guessed.held_out == pytest.approx(0.1403, abs=0.012)


def test_a_model_that_saw_everyone_is_audited_through_halves_and_folds():
    fold = np.arange(len(TRAINING)) % 3
    honest = {k: people(1000, 10 + k) for k in range(3)}
    copying = {k: jittered(TRAINING[fold != k], 0.05) for k in range(3)}
    for crossed, leaks in ((honest, False), (copying, True)):
        attacks = attack(list(by_folds(TRAINING, fold, crossed)), FEATURES, 0)
        gauges = [*attacks, *halved_copies(TRAINING, crossed[0], 0)[1:4]]
        assert [gauge.found > gauge.limit for gauge in gauges] == [leaks] * 5


def test_too_few_held_out_people_give_no_figure():
    attacks = attack([Release(TRAINING, HELD_OUT[:3], TRAINING)], FEATURES, 0)
    assert np.isnan([gauge.found for gauge in attacks]).all()


def test_a_few_exact_copies_show_in_a_small_study():
    training = TRAINING[:279]
    exact = halved_copies(training, np.r_[training[:16], people(263, 5)], 0).exact
    assert exact.found == 16 / 279 > exact.limit + TESTS[0].slack


@pytest.mark.parametrize(("held_out", "expected"), [(30, "use with care"), (100, "usable")])
def test_an_audit_of_few_people_says_that_it_can_find_little(held_out, expected):
    release, findings = Release(TRAINING, HELD_OUT[:held_out], people(1500, 2)), Findings()
    record_audit(findings, find_copies(*release, 0), attack([release], FEATURES, 0))
    assert verdict(findings.tables()["checks"]) == expected
