import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import f_oneway, norm
from sklearn.metrics import homogeneity_score

from omoptwin.metrics.bins import bin_of, round_edges
from omoptwin.metrics.density import jensen_shannon, tsne_density
from omoptwin.metrics.mixed import association_error, associations, correlation_ratio, theils_u
from omoptwin.metrics.support import support
from omoptwin.nn.columns import Categorical
from omoptwin.studies.journeys import summaries
from omoptwin.studies.journeys.coding import Cohort
from omoptwin.studies.journeys.forecast import deviation, next_value
from omoptwin.studies.journeys.scale import Scale
from omoptwin.studies.journeys.scoring import ratio

NAN = np.nan


@given(st.integers(0, 999))
def test_mixed_associations_equal_anova_and_homogeneity(seed):
    rng = np.random.default_rng(seed)
    a = rng.integers(3, size=60)
    b, x = (a + rng.integers(3, size=60)) // 2, a + rng.normal(size=60)
    f = f_oneway(*(x[a == level] for level in range(3))).statistic
    assert correlation_ratio(a, x) ** 2 == pytest.approx(2 * f / (2 * f + 57))
    assert theils_u(a, b) == pytest.approx(homogeneity_score(a, b))
    rows = np.vstack([np.column_stack([a, b, x]), [NAN, 1, NAN]])
    matrix = associations(rows, [True, True, False])
    assert matrix[0, 2] == matrix[2, 0] == pytest.approx(correlation_ratio(a, x))
    assert [matrix[0, 1], matrix[1, 0]] == pytest.approx([theils_u(a, b), theils_u(b, a)])


def test_association_error_counts_both_directions():
    assert association_error(np.eye(2), np.array([[1, 0.2], [0.6, 1]])) == pytest.approx(0.4)


def test_jensen_shannon_on_a_worked_example():
    edges = np.array([0, 1, 2])
    assert jensen_shannon(np.array([0.0, NAN]), np.array([5.0]), edges) == pytest.approx(1)
    # H(3/4, 1/4) - (0 + 1) / 2 bits.
    half = jensen_shannon(np.array([0.0]), np.array([0.0, 1]), edges)
    assert half == pytest.approx((0.811278 - 0.5) ** 0.5)


@given(st.lists(st.floats(-1e6, 1e6).map(lambda x: round(x, 4)), min_size=1, max_size=50))
def test_round_edges_bin_every_value(values):
    edges = round_edges(np.array(values), 14)
    assert 2 <= len(edges) <= 40 and (np.diff(edges) > 0).all()
    assert set(bin_of(np.array(values), edges)) <= set(range(len(edges) - 1))


def test_support_tells_a_collapse_from_an_independent_sample():
    real, other = np.random.default_rng(0).normal(size=(2, 1500, 3))
    assert support(real, other) == pytest.approx((0.95, 1, 0.5), abs=0.06)
    assert support(real, other / 100) == pytest.approx((1, 0, 0), abs=0.06)


def test_tsne_maps_overlap_only_for_like_samples():
    a, b, c = np.random.default_rng(0).normal(size=(3, 100, 4))
    maps = tsne_density({"a": a, "b": b, "far": c + 10}, 0, bins=4, steps=300)
    shared = {name: np.minimum(maps["a"].counts, own.counts).sum() for name, own in maps.items()}
    assert shared["a"] == 100 and shared["b"] > 70 and shared["far"] < 10


def test_summaries_of_a_worked_cohort():
    visits = np.array([[NAN, 1], [10, NAN], [30, 5], [10, 3], [NAN, NAN]])
    cohort = Cohort(np.zeros((2, 1)), visits, np.array([4, 1]), np.zeros(2, int))
    first, second = summaries.profile(cohort)
    assert [*first[1:8:2], *first[8:]] == [3, 2, 2, 3, 4, 50]
    assert np.isnan(second[:8]).all() and list(second[8:]) == [1, 0]
    np.testing.assert_equal(summaries.carried(cohort)[:, 1], [1, 1, 5, 3, NAN])
    np.testing.assert_equal(summaries.running_means(cohort)[:, 1], [1, 1, 3, 3, NAN])
    np.testing.assert_equal(cohort.take(np.array([1, 0])).visits, visits[[4, 0, 1, 2, 3]])


def test_repeating_a_patients_visits_narrows_no_interval():
    values, patient = np.random.default_rng(0).normal(size=50), np.arange(50)
    repeated = ratio(patient.repeat(9), values.repeat(9))
    assert repeated.value == pytest.approx(values.mean())
    assert repeated.error == pytest.approx(values.std(ddof=1) / 50**0.5)


@pytest.mark.parametrize("zeros", [0, 0.7])
def test_bands_of_a_perfect_forecast_cover_90_percent_once_ties_are_shared(zeros):
    rng = np.random.default_rng(0)
    values = np.where(rng.random((4000, 40)) < zeros, 0, rng.gamma(2, size=(4000, 40)).round(3))
    column = Scale.fit(pl.Series(values.ravel()))
    scores = column.encode(pl.Series(values.ravel())).reshape(values.shape)
    bands = next_value(column, scores[:, 1:], scores[:, 0])
    assert bands["inside"].mean() == pytest.approx(0.9, abs=0.015)
    inside = (bands["low"] <= pl.Series(values[:, 0])) & (bands["high"] >= pl.Series(values[:, 0]))
    assert inside.mean() == pytest.approx(0.95 if zeros else 0.9, abs=0.015)


def test_deviation_is_in_standard_deviations():
    draws = 1 + 0.5 * norm.ppf(np.linspace(0.0005, 0.9995, 1000))[None]
    score = Scale.fit(pl.Series([0.0, 1]))
    assert deviation(score, draws, np.array([-0.5])) == pytest.approx(3, abs=0.02)
    category, draws = Categorical.fit(pl.Series(["a", "b"])), np.arange(1000)[None] // 950
    assert deviation(category, draws, np.array([1.0])) == pytest.approx(1.96, abs=0.02)


def test_scores_are_true_far_into_a_skewed_tail():
    scale = Scale.fit(pl.Series(np.exp(norm.ppf(np.linspace(1e-5, 1 - 1e-5, 50_000))).round(2)))
    scores = np.array([2.6, 2.8, 3.0, 3.2])
    assert scale.decode(scores).to_numpy() == pytest.approx(np.exp(scores), rel=0.02)
    assert scale.encode(pl.Series(np.exp(scores))) == pytest.approx(scores, abs=0.02)


def test_a_measure_with_few_values_gets_no_others():
    scale = Scale.fit(pl.Series([0.0] * 70 + [0.5] * 20 + [1.0] * 10))
    assert set(scale.decode(np.r_[np.linspace(-4, 4, 5000), NAN])) == {0, 0.5, 1, None}
