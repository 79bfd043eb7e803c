from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from scipy.special import softmax
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity

from omoptwin.config.base import Run
from omoptwin.demo.planted import clustered_charts
from omoptwin.errors import InputError
from omoptwin.nn.training import generator
from omoptwin.studies.labels import classifier, disclosure, recipes
from omoptwin.studies.labels.cases import Cases
from omoptwin.studies.labels.classifier import Classifier
from omoptwin.studies.labels.comparators import COMPARATORS
from omoptwin.studies.labels.fitting import classify, fit_networks
from omoptwin.studies.labels.graph import link
from omoptwin.studies.labels.models import Population
from omoptwin.studies.labels.sample import rank_charts


@pytest.fixture(scope="module")
def population(study):
    rows = clustered_charts(1500, 2, clusters=20, features=16)
    charts = Cases.of(study(rows, label="truth").prepared.training)
    return Population(charts, link(charts.x, charts.in_graph, 20, 1)[1], Run(device="cpu"))


def gain_over_logistic(population, scores):
    x, y = population.cases.x, population.cases.y
    linear = LogisticRegression().fit(x[:150], y[:150]).decision_function(x[150:])
    return roc_auc_score(y[150:], scores[:, 1] - scores[:, 0]) - roc_auc_score(y[150:], linear)


def fitted(population, recipe):
    ground, y = (
        population.ground if recipe.extended else population.paper_ground,
        population.cases.y,
    )
    model = fit_networks(
        recipe, ground, np.arange(150), y[:150], [np.ones(150, bool)], generator(1)
    )
    return classify(model.paths[0][-1], ground.inputs[150:])


@pytest.mark.parametrize(
    "recipe",
    [
        recipes.default_recipe(150, "standard"),
        replace(recipes.paper_recipe("standard"), hidden=(64, 64, 32), steps=200),
    ],
    ids=["default", "paper"],
)
def test_each_network_alone_beats_logistic_regression(population, recipe):
    assert gain_over_logistic(population, fitted(population, recipe)) > 0.05


@pytest.mark.parametrize(
    "term", ["unsupervised", "wasserstein", "entropy", "pull_away", "feature_matching"]
)
def test_every_loss_term_reaches_the_classifier(population, term):
    recipe = replace(recipes.default_recipe(150, "quick"), steps=6)
    assert (fitted(population, recipe) != fitted(population, replace(recipe, **{term: 0}))).any()


@pytest.mark.parametrize("name", list(COMPARATORS))
def test_comparators_learn_the_clusters(population, name):
    scores = COMPARATORS[name](
        population, np.arange(150), population.cases.y[:150], np.arange(150, 1500)
    )
    assert gain_over_logistic(population, scores) > 0.1


@pytest.mark.parametrize("width", [3, 20])
def test_loss_terms_against_their_definitions(width):
    a, b = np.random.default_rng(0).normal(size=(2, 8, width))
    real, fake = torch.tensor(a[None]), torch.tensor(b[None])
    off_diagonal = cosine_similarity(a)[~np.eye(8, dtype=bool)]
    assert classifier.pull_away(real).item() == pytest.approx((off_diagonal**2).mean())
    assert classifier.entropy(real).item() == pytest.approx(entropy(softmax(a, 1), axis=1).mean())
    p_real, p_fake = (softmax(np.c_[logits, np.zeros(8)], 1)[:, -1] for logits in (a, b))
    expected = -np.log(1 - p_real).mean() - np.log(p_fake).mean()
    assert classifier.unsupervised(real, fake).item() == pytest.approx(expected)


def test_attacks_succeed_on_copies_only():
    members, others, fresh = np.random.default_rng(0).random((3, 200, 40)) < 0.5
    known = np.arange(40) < 25
    assert disclosure.presence(members, others, members, [0]) == [(200, 0, 0)]
    assert disclosure.presence(members, others, fresh, [0]) == [(0, 0, 200)]
    assert disclosure.attribute(members, members, known, 1) == (members[:, 25:].sum(), 0, 0)
    hits, wrong, _ = disclosure.attribute(members, fresh, known, 1)
    assert hits / (hits + wrong) == pytest.approx(0.5, abs=0.05)


def test_ranking_is_by_doubt_and_spreads_out():
    doubt, neighbours = np.array([0.9, 0.8, 0.7, 1.0]), np.array([[0, 1], [1, 0], [2, 3], [4, 5]])
    assert rank_charts(doubt, neighbours, np.arange(3)).tolist() == [0, 2, 1]


@pytest.mark.parametrize("id", ["id", None])
def test_row_order_changes_nothing(study, charts, id):
    first, second = (study(rows, id=id).prepared for rows in (charts[:600], charts[:600].reverse()))
    for name, table in first.training.items():
        assert_frame_equal(table, second.training[name])
    if id is None:
        assert (first.context["ids"]["row"] + second.context["ids"]["row"] == 601).all()


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (pl.lit(None), "from 2 to 20 classes"),
        (pl.col("x0"), "from 2 to 20 classes"),
        (pl.when(pl.col("id") == 0).then(pl.lit("typo")).otherwise("truth"), "class 'typo'"),
    ],
)
def test_bad_labels_are_named(study, charts, label, message):
    with pytest.raises(InputError, match=message):
        study(charts[:300].with_columns(label=label))


def test_a_dimension_is_predicted_only_from_rows_that_keep_its_association():
    real = np.random.default_rng(0).random((400, 2)) < 0.4
    real[:, 1] = real[:, 0]
    others, count = np.array([True, False]), int(real[:, 1].sum())
    assert disclosure.dimension_prediction(real, real, 1, others) == (count, 0, 0)
    unrelated = np.c_[real[:, 0], np.roll(real[:, 1], 7)]
    assert disclosure.dimension_prediction(unrelated, real, 1, others) == (0, 0, count)


def test_the_gradient_penalty_of_a_linear_critic():
    rng = generator(0)
    network = Classifier(1, [2, 2], 2, rng, extended=True)
    network.layers[0].weight.data[0], network.layers[0].bias.data[:] = torch.eye(2), 0
    network.critic.weight.data[0, :, 0] = torch.tensor([3.0, 4.0])
    # ELU leaves positive rows as they are, so the slope is (3, 4), of length 5.
    real, fake = 1 + torch.rand(2, 1, 20, 2, generator=rng)
    assert network.gradient_penalty(real, fake, rng).item() == pytest.approx((5 - 1) ** 2)
