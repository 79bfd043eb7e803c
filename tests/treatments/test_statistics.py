import numpy as np
import polars as pl
import pytest
import torch
from scipy import stats
from scipy.special import expit

from omoptwin.metrics.balance import characteristics
from omoptwin.nn.columns import fit_columns
from omoptwin.nn.training import generator
from omoptwin.report.findings import Findings
from omoptwin.report.masking import mask_figures
from omoptwin.studies.treatments import effects
from omoptwin.studies.treatments.effects import Comparison
from omoptwin.studies.treatments.evaluate import share_kept
from omoptwin.studies.treatments.network import Adtep, Architecture
from omoptwin.studies.treatments.table_one import record_table_one


def test_doubly_robust_worked_example():
    given, chance = np.array([1, 1, 0, 0, 1], bool), np.array([0.5, 0.25, 0.5, 0.75, 0.999])
    y, predicted, switched = np.array([[3, 6, 1, 2, 99], [2, 4, 2, 2, 0], [1, 1, 4, 4, 0.0]])
    # The fifth is never seen untreated. The model says 2; residuals add 10/6 and 2/6.
    found = Comparison(given, chance).doubly_robust(y, predicted, switched)
    assert found.value == pytest.approx(4.0)


@pytest.mark.parametrize("wrong", ["outcome", "propensity"])
def test_one_right_model_suffices_and_intervals_cover(wrong):
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, 500)
        given = rng.random(500) < expit(x)
        y, right = given + x + rng.normal(size=500), wrong == "propensity"
        comparison = Comparison(given, np.full(500, 0.5) if right else expit(x))
        found = comparison.doubly_robust(y, (given + x) * right, (~given + x) * right)
        covered.append(found.low < 1 < found.high)
        assert effects.crude_difference(given, y).low > 1
    assert 0.91 <= np.mean(covered) < 1


def test_imbalance_sees_wrong_weights_only():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 20))
    given = rng.random(3000) < expit(x[:, 0])
    assert Comparison(given, expit(x[:, 0])).imbalance(x) < 0.05
    assert Comparison(given, np.full(3000, 0.5)).imbalance(x) > 0.5


def test_eff_is_the_rise_in_cross_entropy():
    given, y = np.array([True, False]), np.array([1, 0])
    eff = effects.reliance(given, y, np.array([0.8, 0.3]), np.array([0.4, 0.9]))
    assert eff.value == pytest.approx(np.log(2) / 2)


def test_table_one_against_scipy_and_masked():
    rng, group = np.random.default_rng(0), np.arange(200) < 60
    frame = pl.DataFrame(
        {
            "age": rng.normal(60, 9, 200),
            "male": rng.random(200) < 0.4,
            "rare": np.isin(range(200), [0, 1, 99]),
        }
    )
    findings = Findings()
    record_table_one(findings, characteristics(fit_columns(frame, {}), frame), group)
    found, (age, male) = (
        findings.tables()["figures"],
        (frame[c].to_numpy() for c in ("age", "male")),
    )
    assert found.filter(metric="p_value")["value"].to_list() == pytest.approx(
        [
            stats.mannwhitneyu(age[group], age[~group]).pvalue,
            stats.chi2_contingency(stats.contingency.crosstab(group, male).count).pvalue,
            stats.fisher_exact([[2, 58], [1, 139]]).pvalue,
        ]
    )
    assert found.filter(metric="sd", subset="with")["value"][0] == pytest.approx(
        age[group].std(ddof=1)
    )
    assert mask_figures(found, 5).filter(item="rare: true")["value"].is_null().all()


@pytest.mark.parametrize(("count", "treated", "risk"), [(1000, 0.04, 0.03), (2000, 0.05, 0.02)])
def test_an_arm_with_few_events_shows_no_false_benefit(count, treated, risk):
    rng, covered, risks = np.random.default_rng(0), [], np.full(count, risk)
    for _ in range(500):
        given, y = rng.random(count) < treated, (rng.random(count) < risk).astype(int)
        adjusted = Comparison(given, np.full(count, treated)).doubly_robust(y, risks, risks)
        covered.append([s.low < 0 < s.high for s in (adjusted, effects.crude_difference(given, y))])
    assert np.mean(covered, 0).min() >= 0.94


def test_table_one_gives_nothing_away_by_subtraction():
    row = np.arange(1500)
    frame = pl.DataFrame(
        {
            "drug": (row < 3) | (row > 1400),
            "dose": np.where((row == 0) | (row > 1400), 37.25 + row, 0),
            "age": row / 20,
        }
    )
    findings = Findings()
    record_table_one(findings, characteristics(fit_columns(frame, {}), frame), row < 89)
    shown = mask_figures(findings.tables()["figures"], 11).drop_nulls("value")
    assert shown["item"].to_list() == ["age"] * 5


def test_the_share_kept_is_not_rounded_into_a_pass():
    assert [share_kept(kept, 1000) for kept in (760, 799, 800, 997)] == [0.7, 0.7, 0.8, 1]
    assert share_kept(7999, 10_000) == 0.79


def test_the_auto_encoders_losses_by_hand():
    network = Adtep(
        1, Architecture(features=2, treatments=1, width=1, extended=False), generator(0)
    )
    network.patient.weight.data[0, :, 0] = torch.tensor([1.0, 2.0])
    network.treatment.weight.data[:] = 0
    x, a = torch.tensor([[[1.0, 1.0]]]), torch.ones(1, 1, 1)
    # The code is 3, which the tied decoder makes (3, 6). The treatment's log-odds are 0.
    expected = (2**2 + 5**2) / 2 + np.log(2)
    assert network.reconstruction(x, a, *network.encode(x, a)).item() == pytest.approx(expected)
