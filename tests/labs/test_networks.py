from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import kstest

from omoptwin.errors import InputError
from omoptwin.nn.training import generator
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.coverage import Grid
from omoptwin.studies.labs.fitting import Candidate, Cohort, Schedule
from omoptwin.studies.labs.forecast import Task, linear_errors, trained_on_each
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.labs.network import Architecture, Past, Prior
from omoptwin.studies.labs.recipes import Member, Recipe
from omoptwin.studies.labs.scale import NormalScores, Standardised

TWO_DRUGS = Conditions(level="rxnorm", drug_ids=[1, 2], drug_names=["a", "b"], further=[])
CELLS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)


def either_but_not_both(n=3000):
    """Either drug raises the level by 40, and together they cancel: no additive model fits."""
    rng = np.random.default_rng(0)
    conditions = CELLS[rng.integers(4, size=n)]
    level = 100 + 40 * (conditions.sum(1) == 1) + rng.normal(0, 6, n)
    return Cohort(
        (level[:, None] + rng.normal(0, 6, (n, 4))).round(), conditions, np.arange(n) < 400
    )


def drawn(recipe, cohort, candidate, seed=1):
    (model,), _ = recipe.train([Member(cohort, TWO_DRUGS, candidate)], seed, "cpu")
    given = CELLS.repeat(5000, 0)
    return SeriesModel.load(model).draw(given, generator(0)).reshape(4, 5000, -1)


def default(cohort, steps=400, adversarial=20, draws=0):
    schedule = Schedule(steps, adversarial, 64, 1)
    return Recipe(Architecture(32, None, False), NormalScores.fit(cohort.values), schedule, draws)


@pytest.mark.parametrize("penalty", ["lp", "gp"])
def test_the_papers_networks_alone_learn_a_planted_interaction(penalty):
    cohort = either_but_not_both()
    scale, schedule = Standardised.fit(cohort.values), Schedule(0, 300, 64, 6)
    recipe = Recipe(Architecture(32, 8, True), scale, schedule, draws=0)
    candidate = Candidate(adversarial_rate=1e-3, penalty=penalty, penalty_weight=1)
    assert drawn(recipe, cohort, candidate).mean((1, 2)) == pytest.approx(
        [100, 140, 140, 100], abs=10
    )


def test_the_default_networks_alone_learn_it_and_stay_in_range():
    cohort = either_but_not_both()
    values = drawn(default(cohort), cohort, Candidate())
    assert values.mean((1, 2)) == pytest.approx([100, 140, 140, 100], abs=3)
    assert set(values.ravel()) <= set(cohort.values.ravel())


def test_the_adversarial_phase_corrects_an_untrained_prior():
    cohort = either_but_not_both()
    candidate = Candidate(rate=0, adversarial_rate=5e-4, penalty_weight=1)
    before, after = (
        np.corrcoef(drawn(default(cohort, 4, steps), cohort, candidate).reshape(-1, 4).T)[0, 3]
        for steps in (0, 250)
    )
    assert abs(before) < 0.2 and after > 0.6


def test_calibration_gives_the_cohorts_moments():
    cohort = either_but_not_both()
    values = drawn(default(cohort, 100, 0, draws=40_000), cohort, Candidate())
    real = [cohort.values[(cohort.conditions == cell).all(1)].mean() for cell in CELLS]
    assert values.mean((1, 2)) == pytest.approx(real, abs=0.7)
    assert np.cov(values.reshape(-1, 4).T) == pytest.approx(np.cov(cohort.values.T), rel=0.04)


def test_a_seed_repeats_and_another_differs():
    cohort = either_but_not_both(600)
    first, again, other = (drawn(default(cohort, 20, 4), cohort, Candidate(), s) for s in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_a_diverging_model_stops_with_a_message():
    cohort = either_but_not_both(600)
    recipe = replace(default(cohort, 8, 0), scale=Standardised(np.array([0, 1e-30])))
    with pytest.raises(InputError, match="no longer a finite number"):
        drawn(recipe, cohort, Candidate())


def test_the_prior_draws_from_the_density_that_it_scores():
    rng = generator(3)
    prior = Prior(1, 0, 8, rng)
    prior.linears[-1].bias.data[0, 0] = torch.tensor([0.5, 0, -0.5, -2, 0, 2, -1, -0.5, -1.5])
    grid = torch.linspace(-6, 6, 2001)[:, None]
    with torch.no_grad():
        loss = prior.loss(grid[None], Prior.pasts(grid)[None], torch.zeros(1, 2001, 0))
    density = (-loss[0]).exp().numpy() / np.sqrt(2 * np.pi)
    cdf = np.cumsum(density) * 12 / 2000
    draws = prior.draw(torch.zeros(1, 20_000, 0), 1, rng).ravel().numpy()
    assert kstest(draws, lambda x: np.interp(x, grid.ravel(), cdf)).statistic < 0.015


def test_the_prior_sees_only_earlier_values():
    pasts = Prior.pasts(torch.tensor([[1.0, 4, 2, 99]]))
    assert pasts.shape == (1, 4, Past.SIZE)
    assert pasts[0, 3, :6].tolist() == pytest.approx([2, 4, 1, 7 / 3, np.std([1, 4, 2]), 2.5])


def test_coverage_of_a_worked_example():
    grid = Grid(np.array([0, 10, 20, 30]), np.array([0, 100]))
    real, fake = (np.repeat(np.array(m)[:, None], 3, 1) for m in ([5, 5, 5, 15], [5, 25, 25, 25]))
    assert grid.coverage(real, fake) == (0.75, 0.25, 0.75)


def test_forecasters_reach_the_noise_of_their_kind_of_truth():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4000, 2))
    task = Task(x, 2 * x[:, 0] + 2 * abs(x[:, 1]) + rng.normal(size=4000))
    training, test = task.rows(slice(3000)), task.rows(slice(3000, None))
    assert (linear_errors(training, test) ** 2).mean() == pytest.approx(5 - 8 / np.pi, rel=0.12)
    assert (trained_on_each([training], test, 400, 1, 0) ** 2).mean() == pytest.approx(1, rel=0.12)


@pytest.mark.parametrize("spread", [0.3, 1.5, 2])
def test_calibration_holds_on_a_skewed_lab(spread):
    rng = np.random.default_rng(0)
    conditions = CELLS[rng.integers(4, size=4000)]
    logs = 0.8 * rng.normal(size=(4000, 1)) + 0.6 * rng.normal(size=(4000, 4)) + conditions[:, :1]
    values = np.exp(3 + spread * logs).round(1)
    kept = values.max(1) <= np.percentile(values, 99)
    cohort = Cohort(values[kept], conditions[kept], np.arange(kept.sum()) < 500)
    real = [cohort.values[(cohort.conditions == cell).all(1)].mean() for cell in CELLS]
    fake = drawn(default(cohort, 200, 0, draws=40_000), cohort, Candidate())
    assert fake.mean((1, 2)) == pytest.approx(real, rel=0.1)
    assert fake.std() == pytest.approx(cohort.values.std(), rel=0.08)
