import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm
from scipy.stats import norm, spearmanr

from omoptwin.metrics.copula import gaussian_copula
from omoptwin.metrics.detection import detection_auc
from omoptwin.metrics.fidelity import frechet, mmd


@given(st.integers(0, 1000), st.integers(1, 8))
def test_frechet_equals_scipy(seed, width):
    rng = np.random.default_rng(seed)
    x, y = (rng.normal(size=(60, width)) @ rng.normal(size=(width, width)) + k for k in (0, 1))
    a, b = (np.atleast_2d(np.cov(rows.T)) for rows in (x, y))
    found = frechet(x, y)
    assert found.mean == pytest.approx(((x.mean(0) - y.mean(0)) ** 2).sum())
    assert found.covariance == pytest.approx(np.trace(a + b - 2 * sqrtm(a @ b).real), abs=1e-4)


def test_mmd_matches_its_closed_form_for_shifted_normals():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(size=(3, 2000, 1))
    width = 2 * norm.ppf(0.75) ** 2
    expected = 2 * (width / (width + 2)) ** 0.5 * (1 - np.exp(-1 / (2 * (width + 2))))
    assert mmd(x, y + 1, rng) == pytest.approx(expected, rel=0.12)
    assert abs(mmd(x, z, rng)) < 0.002


def test_the_classifier_finds_a_shift_and_nothing_else():
    x, y = np.random.default_rng(0).normal(size=(2, 1500, 1))
    assert detection_auc(x, y + 2, 0).value == pytest.approx(norm.cdf(2**0.5), abs=0.025)
    same = detection_auc(x, y, 0)
    assert same.low < 0.5 < same.high


def test_the_copula_keeps_rank_correlation_and_invents_none_from_ties():
    rng = np.random.default_rng(0)
    z = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 3000)
    real = np.column_stack([np.exp(z), rng.random((3000, 2)) < 0.1])
    found = spearmanr(gaussian_copula(real, 20_000, rng)).statistic
    assert found[0, 1] == pytest.approx(spearmanr(z).statistic, abs=0.02)
    assert found[2, 3] == pytest.approx(spearmanr(real).statistic[2, 3], abs=0.03)


def test_the_copula_keeps_a_difference_by_a_binary_column():
    rng = np.random.default_rng(0)
    z = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 5000)
    real = np.column_stack([z[:, 0], z[:, 1] > 1, np.ones(5000)])
    means = [rows[rows[:, 1] == 1, 0].mean() for rows in (real, gaussian_copula(real, 50_000, rng))]
    assert means[1] == pytest.approx(means[0], rel=0.04)


def test_a_patient_and_their_twin_do_not_mislead_the_classifier():
    patient, real, twin = np.random.default_rng(0).normal(size=(3, 400, 4))
    alike = detection_auc(patient + real / 20, patient + twin / 20, 0, paired=True)
    assert alike.value == pytest.approx(0.5, abs=0.05)
    assert detection_auc(real, twin + 1, 0, paired=True).value == pytest.approx(0.92, abs=0.06)
