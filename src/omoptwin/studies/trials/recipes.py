"""The settings of the two models: ours, and the one published."""

from omoptwin.studies.trials.adversarial import PaperRecipe
from omoptwin.studies.trials.fitting import Recipe
from omoptwin.studies.trials.network import Sizes

DEFAULT = {
    "quick": Recipe(steps=12, iterations=20, folds=2, refits=40),
    "standard": Recipe(),
    "full": Recipe(steps=400, iterations=100, folds=5, refits=1000),
}
PAPER = {
    "quick": PaperRecipe(most_steps=4, batch=100, sizes=Sizes(8, 8, 8), mixture_rows=100),
    "standard": PaperRecipe(most_steps=500),
    "full": PaperRecipe(),
}
