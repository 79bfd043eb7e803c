from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from omoptwin.config.base import Run
from omoptwin.nn.training import generator
from omoptwin.studies.journeys.gru import Bidirectional, Gru
from omoptwin.studies.journeys.heads import Chain, Field, Layout
from omoptwin.studies.journeys.models import score_table
from omoptwin.studies.journeys.packing import Store
from omoptwin.studies.journeys.recipes import DEFAULT, PAPER
from omoptwin.studies.journeys.scale import Scale
from omoptwin.studies.journeys.shrinkage import SparseAdam
from omoptwin.studies.journeys.train import Folds
from omoptwin.studies.journeys.twin import JourneysTwin

CPU = torch.device("cpu")


@given(st.lists(st.integers(1, 6), min_size=2, max_size=7), st.integers(0, 99))
def test_packed_stacked_grus_equal_torchs_own_on_each_journey(lengths, seed):
    rng, lengths = generator(seed), torch.tensor(lengths)
    visits = torch.randn(2, int(lengths.sum()), 3, generator=rng)
    store = Store(torch.zeros(2, len(lengths), 1), visits, *[lengths.expand(2, -1)] * 2)
    patients = torch.randint(len(lengths), (2, 4), generator=rng)
    batch, gru = store.pack(patients), Gru(2, 3, 5, rng)
    onward = batch.last(gru(batch, batch.values))
    backward = batch.last(gru(batch, batch.reversed(batch.values)))
    assert batch.mask.sum() == lengths[patients].sum()
    for model in range(2):
        oracle = torch.nn.GRU(3, 5)
        for name, layer in (("ih", gru.inputs), ("hh", gru.hidden)):
            getattr(oracle, f"weight_{name}_l0").data = layer.weight[model].T
            getattr(oracle, f"bias_{name}_l0").data = layer.bias[model, 0]
        for place, patient in enumerate(patients[model, batch.order[model]]):
            journey = visits[model].split(lengths.tolist())[patient]
            assert torch.allclose(onward[model, place], oracle(journey)[1][0], atol=1e-5)
            assert torch.allclose(backward[model, place], oracle(journey.flip(0))[1][0], atol=1e-5)


def test_the_discriminator_judges_a_visit_by_later_ones_too():
    store = Store(torch.zeros(1, 1, 1), torch.zeros(1, 3, 1), *[torch.tensor([[3]])] * 2)
    batch, network = store.pack(torch.tensor([[0]])), Bidirectional(1, 1, 8, generator(0))
    changed = batch.values + torch.tensor([[0.0], [0], [5]])
    assert network(batch, batch.values)[0, 0] != network(batch, changed)[0, 0]


def test_a_chain_draws_rows_as_often_as_its_likelihood_says():
    column = Scale.fit(pl.Series("x", [0] * 50 + [1] * 20 + [2] * 20 + [3] * 10))
    layout, rng = Layout(1, [Field(0, True), Field(3, True)], CPU), generator(1)
    layout.table[0, :, 0] = torch.from_numpy(score_table(column))
    chain = Chain(layout, 0).requires_grad_(False)
    chain.weight.normal_(0, 0.4, generator=rng), chain.bias.normal_(0, 0.4, generator=rng)
    scores = torch.tensor(column.encode(pl.Series([0, 1, 2, 3, None]))).float()
    rows = torch.cartesian_prod(scores, torch.tensor([0, 1, 2, torch.nan]))[None]
    chances = (-chain.loss(rows, layout.features(rows).nan_to_num())).exp()[0].double()
    assert chances.sum() == pytest.approx(1, abs=1e-4)

    n = 50_000
    drawn = chain.draw(torch.empty(1, n, 0), torch.zeros(1, n, layout.inputs[-1]), rng)
    counts = (drawn[0, :, None].nan_to_num(9) == rows[0].nan_to_num(9)).all(2).sum(0)
    assert counts.sum() == n
    assert chisquare(counts, chances / chances.sum() * n).pvalue > 0.001


def test_shrinkage_keeps_a_clear_weight_and_drops_those_within_the_noise():
    rng, n = generator(0), 400
    x = torch.randn(n, 30, generator=rng)
    y = 0.8 * x[:, 0] + torch.randn(n, generator=rng)
    weight = torch.nn.Parameter(torch.zeros(1, 30))
    noise = torch.tensor([(64 / n) ** 0.5])
    adam = SparseAdam(
        [weight], 0.02, (0.9, 0.99), average=0.97, z={weight: 3.0}, noise=noise, paces={}
    )
    for step in range(1500):
        rows = torch.randint(n, (64,), generator=rng)
        adam.step((x[rows] @ weight[0] - y[rows]).square().mean()[None], 1 - step / 1600)
    plain = torch.linalg.lstsq(x, y[:, None]).solution[:, 0]
    # At the solution, the clear weight's score statistic is z, less what has faded.
    score = x[:, 0] * (y - x @ adam.mean[0])
    assert n**0.5 * score.mean() / score.std() == pytest.approx(2.3, abs=0.7)
    assert adam.mean[0, 1:].norm() < 0.15 * plain[1:].norm()


def planted(n, seed):
    """The outcome follows the product of two static columns, which no linear term can give."""
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, n)).round(3).repeat(3, 1)
    columns = {"id": np.arange(n).repeat(3), "day": np.tile([0, 1, 2], n), "a": a, "b": b}
    return pl.DataFrame(columns | {"y": (3 * a * b + rng.normal(0, 0.2, 3 * n)).round(2)})


@pytest.mark.parametrize("model", ["default", "paper"])
def test_the_networks_alone_learn_a_planted_interaction(kit, model):
    recipe = {
        "default": replace(DEFAULT["standard"], pretraining=200, joint=20),
        "paper": replace(PAPER["standard"], width=16, pretraining=250, joint=200, rate=0.01),
    }[model]
    columns = {"static": ["a", "b"], "measures": ["y"], "dropout": None}
    settings, ready = kit.prepared(planted(2000, 0), **columns)
    stack = Folds(settings, ready.training["visits"], Run(device="cpu"), [None])
    twin = JourneysTwin(stack.clinicalgan(recipe, model)[0], {})
    journeys = twin.simulate(planted(500, 1).select("id", "a", "b"))
    truth = 3 * journeys["a"] * journeys["b"]
    assert 1 - ((journeys["y"] - truth) ** 2).mean() / truth.var() > 0.7
    assert (journeys.group_by("id").len()["len"] == 3).mean() > 0.9


@pytest.mark.parametrize("recipes", [DEFAULT, PAPER], ids=["default", "paper"])
def test_the_adversarial_and_auxiliary_losses_reach_the_generator(kit, recipes):
    settings, ready = kit.prepared(kit.trial(100, 0))
    stack = Folds(settings, ready.training["visits"], Run(device="cpu"), [None])
    recipe = replace(recipes["quick"], pretraining=10, joint=1)
    whole, again, *ablated = (
        stack.clinicalgan(replace(recipe, **change), "")[0].tensors
        for change in ({}, {}, {"adversarial": 0}, {"auxiliary": 0})
    )
    assert all(np.array_equal(whole[name], again[name], equal_nan=True) for name in whole)
    for other in ablated:
        assert any((whole[n] != other[n]).any() for n in whole if n.startswith("generator"))


def test_many_correlated_measures_do_not_spiral_outwards(kit):
    rng, names = np.random.default_rng(0), [f"m{j}" for j in range(40)]
    values = rng.normal(size=(150, 1)).repeat(6, 0) + rng.normal(size=(900, 40))
    rows = pl.DataFrame(values.round(2), names, orient="row")
    rows = rows.with_columns(id=np.arange(900) // 6, day=np.arange(900) % 6)
    settings, ready = kit.prepared(rows, static=[], measures=names, dropout=None)
    stack = Folds(settings, ready.training["visits"], Run(device="cpu"), [None])
    model = stack.clinicalgan(replace(DEFAULT["standard"], pretraining=150, joint=0, batch=32), "")
    last = JourneysTwin(model[0], {}).simulate(n=1000).filter(day=5).select(names).to_numpy()
    assert last.std() == pytest.approx(values.std(), rel=0.12)
