import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, ttest_1samp

from omoptwin.cdm.exposure import within_patient_changes
from omoptwin.metrics.ranking import holm, ks_ranking


def pairs(matrix):
    rows, drugs = np.nonzero(matrix)
    return pl.DataFrame({"row": rows, "concept_id": drugs})


def assert_like_scipy(values, matrix, least):
    found = ks_ranking(values, pairs(matrix), least).sort("concept_id")
    tested = [d for d, on in enumerate(matrix.T) if min(on.sum(), (~on).sum()) >= least]
    samples = [(values[matrix[:, drug]], values[~matrix[:, drug]]) for drug in tested]
    tests = [ks_2samp(*two) for two in samples]
    expected = {
        "concept_id": tested,
        "ks_statistic": [test.statistic for test in tests],
        "p_adjusted": holm(np.array([test.pvalue for test in tests])).tolist(),
        "mean_exposed": [on.mean() for on, _ in samples],
        "mean_unexposed": [off.mean() for _, off in samples],
    }
    for name, column in expected.items():
        assert found[name].to_list() == pytest.approx(column, rel=1e-7, abs=1e-12)


@pytest.mark.filterwarnings("ignore:ks_2samp")
@given(st.integers(0, 2**32), st.integers(1, 60), st.sampled_from([2, 5, 1000]))
def test_small_tied_samples_match_scipy(seed, rows, distinct):
    rng = np.random.default_rng(seed)
    values = rng.integers(distinct, size=rows).astype(float)
    assert_like_scipy(values, rng.random((rows, 6)) < rng.random(6), least=2)


def test_large_samples_match_scipy():
    rng = np.random.default_rng(0)
    matrix = rng.random((12_000, 6)) < [0.002, 0.01, 0.1, 0.5, 0.95, 0.0005]
    values = (rng.normal(size=12_000) + matrix @ [0, -0.3, 0.1, 0.05, -0.1, 9]).round(1)
    assert_like_scipy(values, matrix, least=20)


def test_holm_on_a_worked_example():
    adjusted = holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6]))
    assert adjusted == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
    assert holm(np.array([0.6, 0.7])).tolist() == [1, 1]


def test_a_significant_drug_outranks_a_larger_chance_difference():
    values = np.arange(1000.0)
    matrix = np.zeros((1000, 2), bool)
    matrix[[600, 700], 0] = True
    matrix[400::2, 1] = True
    found = ks_ranking(values, pairs(matrix), 2)
    assert found.select("concept_id", "significant", "rank").rows() == [(1, True, 1), (0, False, 2)]
    assert found["ks_statistic"].is_sorted()


def test_within_patient_change_takes_one_value_per_person():
    series = pl.DataFrame(
        {
            "person_id": [1, 1, 2, 3, 4],
            "values": [[0.0, 2, 99, 5], [1, 1, 99, 9], [5, 99, 6, 8], [7, 7, 99, 4], [0, 9, 9, 9]],
            "days": [[1, 2, 3, 4]] * 5,
        }
    )
    exposed = pl.DataFrame(
        {"row": [0, 1, 2, 3, 4, 0], "concept_id": [5] * 5 + [6], "start": [3, 3, 2, 3, 1, 2]}
    )
    found = within_patient_changes(series, exposed.cast({"row": pl.UInt32})).rows()
    interval = ttest_1samp([6, 2, -3], 0).confidence_interval()
    assert found == [pytest.approx((5, 3, 5 / 3, *interval)), (6, 1, 52, None, None)]
