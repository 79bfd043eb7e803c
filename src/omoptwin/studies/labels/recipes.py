"""The settings of the two models: ours, and the one published."""

from dataclasses import replace

from omoptwin.studies.labels.fitting import Recipe

LINE_STEPS = {"quick": 15, "standard": 100, "full": 300}
LINE_SIZE = 16
GENERATOR_STEPS = {"quick": 150, "standard": 1200, "full": 4000}
MANY_LABELS = 1500
"""From here on, three folds serve as well as five."""


def default_recipe(labels: int, effort: str) -> Recipe:
    return Recipe(
        extended=True,
        hidden=(32, 32),
        steps={"quick": 30, "standard": 300, "full": 900}[effort],
        batch=128 if labels < 5000 else 256,
        unlabelled_batch=32,
        critic_steps=5,
        rate=0.02 if effort == "quick" else 0.004,
        input_noise=0.1,
        hidden_noise=0.1,
        candidates=3,
        unsupervised=0.02,
        wasserstein=0.005,
        entropy=0.02,
        pull_away=0.01,
        feature_matching=1.0,
    )


def without_adversary(recipe: Recipe) -> Recipe:
    return replace(recipe, unsupervised=0, wasserstein=0)


def paper_recipe(effort: str) -> Recipe:
    """The paper trains for at most 200 epochs; those of its source have 100 steps."""
    return Recipe(
        extended=False,
        hidden=(32, 32) if effort == "quick" else (500, 500, 250, 250, 250),
        steps={"quick": 10, "standard": 100, "full": 20_000}[effort],
        batch=128,
        unlabelled_batch=128,
        critic_steps=1,
        rate=0.003,
        input_noise=0.05,
        hidden_noise=0.5,
        candidates=20 if effort == "full" else 1,
        unsupervised=0.25,
        wasserstein=1.0,
        entropy=1.0,
        pull_away=1.0,
        feature_matching=0.0,
    )


def paper_line_size(features: int, effort: str) -> int:
    return max(features // 2 if effort == "full" else min(features // 2, 32), 1)
