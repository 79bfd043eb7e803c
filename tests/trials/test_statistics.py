import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy import stats

from omoptwin.metrics import associations, balance
from omoptwin.metrics.survival import cox, kaplan_meier
from omoptwin.nn.columns import fit_columns
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.estimand import Estimand, bootstrap_weights
from omoptwin.studies.trials.transport import Weighted, participation_odds, standardised

pytestmark = pytest.mark.filterwarnings("ignore::lifelines.exceptions.StatisticalWarning")


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans(), st.integers(1, 3)), min_size=1))
def test_kaplan_meier_is_the_product_over_risk_sets(people):
    time, event, weight = map(np.array, zip(*people, strict=True))
    hazards = [
        weight[event & (time == t)].sum() / max(weight[time >= t].sum(), 1) for t in range(7)
    ]
    found = kaplan_meier(time, event, np.arange(7), weight * 1.0)
    assert found == pytest.approx(np.cumprod(1 - np.array(hazards)))


def test_weighted_cox_with_ties_matches_lifelines():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(400, 2)), rng.exponential(size=400)
    time = np.ceil(rng.exponential(30 / np.exp(x @ [0.7, -0.3])))
    event = rng.random(400) < 0.7
    found, baseline = cox(x, time, event, np.array([np.ones(400), weights]), np.array([20.0]))
    frame = pd.DataFrame(x).assign(t=time, e=event)
    plain = CoxPHFitter().fit(frame, "t", "e")
    weighted = CoxPHFitter().fit(frame.assign(w=weights), "t", "e", weights_col="w")
    assert found == pytest.approx(np.array([plain.params_, weighted.params_]), abs=0.003)
    at_zero = plain.predict_cumulative_hazard(pd.DataFrame([[0, 0]]), [20.0]).to_numpy()
    assert baseline[0] == pytest.approx(at_zero[0], rel=0.03)


@pytest.mark.parametrize("visits", [1, 200])
def test_effects_from_curves_match_lifelines(kit, visits):
    trial = kit.follow(kit.patients(3000, 3), 3)
    trial = trial.with_columns(days=(pl.col("days") / visits).ceil() * visits)
    _, prepared = kit.prepared(trial)
    seen = Design.of(prepared.training).read(prepared.training["patients"])
    estimand = Estimand(Design.of(prepared.training), seen, 700)
    effects = {k: v.item() for k, v in estimand.effects(estimand.summarise(seen)).items()}

    fit = CoxPHFitter().fit(pd.DataFrame(seen._asdict()), "value", "event")
    control, drug = (KaplanMeierFitter().fit(*seen.among(seen.arm == a)[1:]) for a in (0, 1))
    means = [restricted_mean_survival_time(curve, 700) for curve in (control, drug)]
    assert effects["hazard_ratio"] == pytest.approx(fit.params_.item(), abs=0.01)
    assert effects["risk_difference"] == pytest.approx(control.predict(700) - drug.predict(700))
    assert effects["rmst_difference"] == pytest.approx(means[1] - means[0], abs=1)


def test_weighting_and_standardisation_find_a_planted_mean_difference(kit):
    rng = np.random.default_rng(1)
    x, theirs, arm = rng.normal(size=6000), rng.normal(0.6, 1, 6000), rng.integers(0, 2, 6000)
    frame = pl.DataFrame({"x": x, "arm": arm, "y": x + arm * (1 + 2 * x) + rng.normal(size=6000)})
    _, prepared = kit.prepared(frame, covariates="x", control="0", outcome="y")
    design = Design.of(prepared.training)
    seen = design.read(frame)
    estimand = Estimand(design, seen, None)
    trial, target = (Weighted(own[:, None], bootstrap_weights(1, 6000, rng)) for own in (x, theirs))
    odds, _ = participation_odds(trial, target)
    for summary in (estimand.summarise(seen, odds), standardised(estimand, seen, trial, target)):
        assert estimand.effects(summary)["mean_difference"][0, 0] == pytest.approx(2.2, abs=0.15)
    # For a shift of d standard deviations, the weights leave exp(-d^2) of the sample.
    assert balance.effective_sample_size(odds[0]) == pytest.approx(6000 * np.exp(-0.36), rel=0.06)


def test_correlations_match_scipy():
    rows = np.random.default_rng(0).multivariate_normal([0, 5], [[1, 0.6], [0.6, 1]], 300).round(1)
    assert associations.spearman(rows)[0, 1] == pytest.approx(stats.spearmanr(rows).statistic)
    rows[:40, 0] = np.nan
    expected = stats.pearsonr(*rows[40:].T).statistic
    assert associations.pearson(rows)[0, 1] == pytest.approx(expected)
    assert associations.pearson(np.c_[rows, np.full(300, 0.1)])[2].tolist() == [0, 0, 0]


def test_concordance_and_frequency_scores_of_worked_examples():
    real = np.array([[1, 0.2, 0.6], [0.2, 1, 0.0], [0.6, 0.0, 1]])
    twin = np.array([[1, 0.29, 0.3], [0.29, 1, -0.09], [0.3, -0.09, 1]])
    assert associations.concordance(real, twin) == pytest.approx(2 / 3)
    assert associations.association_kept(real, twin, 100) == pytest.approx(0.5)
    a, b = (np.repeat([0, 1, np.nan], counts)[:, None] for counts in ([5, 3, 2], [4, 4, 2]))
    scores = associations.frequency_scores(a, b, 1)
    rmse = (0.02 / 3) ** 0.5
    expected = [0.2 / 3, rmse, 3 * rmse, 1 - 0.02 / (0.38 - 1 / 3), 0.7559]
    assert list(scores.values()) == pytest.approx(expected, abs=1e-4)


def test_table_one_lines_and_standardised_differences():
    frame = pl.DataFrame({"x": [0.5, 2.5, None, 1.5, 3.5], "sex": ["F", "M", "M", "M", "M"]})
    lines = balance.characteristics(fit_columns(frame, {}), frame)
    assert lines.labels.tolist() == ["x", "x: missing", "sex: M"]
    assert lines.people().tolist() == [4, 1, 1]
    flag = pl.DataFrame({"flag": [0] * 2 + [1] * 40 + [None] * 9})
    assert balance.characteristics(fit_columns(flag, {}), flag).people().tolist() == [2, 11, 9]
    a, b = lines.values[:3], lines.values[3:]
    assert balance.standardised_differences(a, b) == pytest.approx([-1, 1, -1])
    assert balance.standardised_differences(a, b, np.array([0, 1, 1.0]))[0] == 0
