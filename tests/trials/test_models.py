from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from omoptwin.nn.columns import fit_columns
from omoptwin.nn.training import generator
from omoptwin.studies.trials.adversarial import PaperRecipe
from omoptwin.studies.trials.bins import Bins
from omoptwin.studies.trials.cohorts import cohorts, randomise
from omoptwin.studies.trials.default import fit_default
from omoptwin.studies.trials.design import Design
from omoptwin.studies.trials.encoding import Encoding
from omoptwin.studies.trials.families import Levels, Observed
from omoptwin.studies.trials.fitting import Recipe, train_cells
from omoptwin.studies.trials.network import Sizes
from omoptwin.studies.trials.paper import PaperSimulator, fit_paper
from omoptwin.studies.trials.regression import Regression
from omoptwin.studies.trials.shrinkage import Candidates, shrink
from omoptwin.studies.trials.simulator import Simulator

torch.set_num_threads(1)
CORNERS = pl.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})


@pytest.fixture(scope="module")
def exclusive_or(kit):
    """The outcome is likely when exactly one of two covariates is present: no line fits that."""
    rng = np.random.default_rng(0)
    a, b, arm = rng.integers(0, 2, (3, 1000))
    y = rng.random(1000) < np.where(a != b, 0.9, 0.1)
    frame = pl.DataFrame({"a": a, "b": b, "arm": arm, "y": y})
    _, prepared = kit.prepared(frame, covariates=["a", "b"], control="0", outcome="y")
    return Design.of(prepared.training), fit_columns(frame.select("a", "b"), {}), frame


def test_the_default_cells_alone_learn_a_nonlinear_truth(exclusive_or):
    design, _, frame = exclusive_or
    encoding, rng = Encoding.fit(*exclusive_or, hidden=12), generator(0)
    cascade, observed = encoding.cascade(1, rng), encoding.observed(frame, rng.device)
    arm = torch.tensor(design.read(frame).arm)[None]
    train_cells(cascade, observed, arm, torch.ones(1, 1000), Recipe(), rng)
    assert not any(path.coefficients.any() for path in cascade.paths)
    values = [cascade.families[k].features[CORNERS[:, k].to_list()][None] for k in (0, 1)]
    risks = cascade.added(values, rng)[2].sigmoid().flatten().tolist()
    assert risks == pytest.approx([0.1, 0.9, 0.9, 0.1], abs=0.07)


def test_the_critic_moves_the_default_cells(exclusive_or):
    def weights(adversarial):
        encoding, rng = Encoding.fit(*exclusive_or, hidden=4), generator(0)
        cascade, observed = encoding.cascade(1, rng), encoding.observed(exclusive_or[2], rng.device)
        recipe = Recipe(steps=3, adversarial=adversarial)
        train_cells(cascade, observed, observed[0].code, torch.ones(1, 1000), recipe, rng)
        return torch.cat([parameter.flatten() for parameter in cascade.parameters()])

    assert not torch.equal(weights(0.1), weights(1.0))


def test_the_published_network_alone_learns_a_nonlinear_truth(kit):
    rng = np.random.default_rng(0)
    x, arm = rng.uniform(-2, 2, 1000).round(2), rng.integers(0, 2, 1000)
    frame = pl.DataFrame({"x": x, "arm": arm, "y": (x**2 + rng.normal(0, 0.3, 1000)).round(2)})
    _, prepared = kit.prepared(frame, covariates="x", control="0", outcome="y")
    design, columns = Design.of(prepared.training), fit_columns(frame.select("x"), {})
    recipe = PaperRecipe(epochs=80, batch=64, sizes=Sizes(24, 4, 16), mixture_rows=300, pace=20)
    source = PaperSimulator(fit_paper(design, columns, frame, ["x"], recipe, generator(0)))
    twins = next(cohorts(source, 3, 500, rng, pl.DataFrame({"x": [-1.7, 0, 1.7]})))
    means = twins.group_by("x").agg(pl.mean("y")).sort("x")["y"]
    assert means.to_list() == pytest.approx([2.89, 0, 2.89], abs=0.6)


def test_validation_keeps_a_cell_that_adds_something(kit):
    rng = np.random.default_rng(0)
    a, b, arm = rng.normal(size=(3, 1500))
    c = a * b + rng.normal(0, 0.3, 1500)
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "arm": arm > 0, "y": rng.random(1500) < 0.5})
    _, prepared = kit.prepared(frame, covariates=["a", "b", "c"], control="false", outcome="y")
    design, columns = Design.of(prepared.training), fit_columns(frame.select("a", "b", "c"), {})
    fitted = fit_default(design, columns, frame, replace(Recipe(), refits=0), generator(0))
    twins = next(cohorts(Simulator(fitted.model), 3000, 1, rng))
    assert np.corrcoef(twins["a"] * twins["b"], twins["c"])[0, 1] > 0.8


def test_stacked_regressions_match_scikit_learn():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(500, 3)), rng.exponential(size=(2, 500))
    y = rng.logistic(size=500) < x @ [1, -0.5, 0] + 0.3
    family, code = (
        Levels(torch.tensor([[0.0], [1]]), torch.full((2,), 0.5)),
        torch.tensor(y[None] * 1),
    )
    regression = Regression(
        family, torch.tensor(x).float(), Observed(code, code, code), torch.full((3, 1), 1e3), code
    )
    found, _ = regression.unpack(regression.fit(torch.tensor(weights).float()))
    expected = [LogisticRegression(C=1e9).fit(x, y, own).coef_[0] for own in weights]
    assert found[..., 0].numpy() == pytest.approx(np.array(expected), abs=0.02)


def test_shrinkage_spares_a_clear_modifier_and_removes_noise():
    truth = torch.zeros(30).index_fill(0, torch.tensor(3), 0.6)
    noise = torch.randn(200, 5, 30, generator=generator(0)) * 20**0.5
    candidates = Candidates(100 * torch.eye(30), torch.full((30,), 1 / 30), torch.arange(30) < 6, 1)
    found, chances = shrink(candidates, 20 * truth + noise, torch.ones(200))
    assert found[:, 3].mean() == pytest.approx(0.6, abs=0.05)
    assert chances[:, 3].median() > 0.9
    # Unshrunk, each would be off by 0.1.
    assert found[:, truth == 0].std() < 0.035


@given(
    st.lists(
        st.sampled_from([0.0, 0.0, 0.0, 2.5, None]) | st.floats(0, 1e4, width=16), max_size=200
    ),
    st.integers(0, 9),
)
def test_bins_give_back_values_of_the_same_bin_and_range(values, seed):
    series = pl.Series("x", [0.5, 1.5, 7.25, *values], pl.Float64).round(2)
    bins = Bins.fit(fit_columns(series.to_frame(), {"x": "continuous"})[0], series)
    codes = bins.encode(series)
    drawn = bins.decode(codes, np.random.default_rng(seed))
    assert drawn.is_null().to_list() == series.is_null().to_list()
    assert series.min() <= drawn.min() and drawn.max() <= series.max()
    assert bins.encode(drawn).tolist() == codes.tolist()
    features, shares = bins.features()[0], bins.shares
    assert features.T * shares @ features == pytest.approx(np.eye(features.shape[1]), abs=1e-4)


@given(st.integers(1, 200), st.lists(st.integers(1, 5), min_size=2, max_size=4))
def test_each_cohort_is_randomised_in_the_trials_ratio(size, ratio):
    shares = np.array(ratio) / sum(ratio)
    for arms in randomise(list(shares), 3, size, np.random.default_rng(0)).reshape(3, size):
        assert np.abs(np.bincount(arms, minlength=len(ratio)) - size * shares).max() <= 1
