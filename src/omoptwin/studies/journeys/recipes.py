"""The settings of the models: ours, the one published, and TimeGAN."""

from dataclasses import replace

from omoptwin.studies.journeys.fitting import Recipe

_DEFAULT = Recipe(
    True, 24, 340, 60, rate=0.03, average=0.97, stride=4, adversarial=0.5, supervised=0
)
DEFAULT: dict[str, Recipe] = {
    "quick": replace(_DEFAULT, width=8, pretraining=46, joint=4, batch=32, rate=0.04, average=0.8),
    "standard": _DEFAULT,
    "full": replace(_DEFAULT, width=48, pretraining=2000, joint=1000, rate=0.008, average=0.995),
}
PAPER: dict[str, Recipe] = {
    "quick": Recipe(False, 8, 10, 10, rate=0.01, batch=32),
    "standard": Recipe(False, 32, 250, 350, rate=0.005),
    "full": Recipe(False, 128, 3000, 7000, rate=0.001),
}
TIMEGAN: dict[str, tuple[int, int, float]] = {
    "quick": (1, 5, 0.01),
    "standard": (1, 200, 0.005),
    "full": (3, 50_000, 0.001),
}
"""GRU layers, steps of each phase, and the learning rate."""
LARGE_STUDY = 1000


def default_recipe(patients: int, effort: str) -> Recipe:
    """A large study has more to learn, and sees each patient less often in a given time."""
    recipe = DEFAULT[effort]
    large = effort != "quick" and patients > LARGE_STUDY
    return replace(recipe, pretraining=2 * recipe.pretraining) if large else recipe
