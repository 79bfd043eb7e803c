"""The settings of the two networks: ours, and the one published."""

from math import ceil

from omoptwin.studies.treatments.fitting import Recipe
from omoptwin.studies.treatments.network import Architecture


def default_recipe(patients: int, features: int, treatments: int, effort: str) -> Recipe:
    large = patients > 5000
    steps = {"quick": 60, "standard": 400, "full": 1000}[effort] * (1 + large)
    # Priors, and so weaker for each patient the more there are.
    penalties = [5.0] if effort == "quick" else [1.5, 5.0, 15.0]
    return Recipe(
        Architecture(features, treatments, 32 if large else 16, extended=True),
        steps,
        batch=256 if large else 128,
        rate=0.02,
        candidates=[(0.01, 0.01, penalty / patients) for penalty in penalties],
    )


def paper_recipe(patients: int, features: int, treatments: int, effort: str) -> Recipe:
    """The authors' configured rate; their default weights, and a lighter point of their grid.

    Below `full`, a tenth of their epochs, within limits, are run at ten times that rate.
    """
    epoch = ceil(0.8 * patients / 256)
    steps = {"quick": 60, "standard": min(max(100 * epoch, 400), 2000), "full": 1000 * epoch}[
        effort
    ]
    return Recipe(
        Architecture(features, treatments, max(features // 2, 1), extended=False),
        steps,
        batch=256,
        rate=1e-3 if effort == "full" else 1e-2,
        candidates=[(0.1, 0.1, 1e-4), (1.0, 10.0, 0.01)],
    )
