"""The size of a study's work at each effort. Light, so that the Snakefile can plan its jobs."""

from dataclasses import dataclass
from math import ceil

from omoptwin.config.base import Effort

STACK = 50
"""The most models in one job."""


@dataclass(frozen=True)
class Budget:
    candidates: int
    finalists: int
    seeds: int
    likelihood_steps: int
    adversarial_steps: int
    paper_steps: int
    draws: int
    """Series drawn to calibrate a model, and to judge it."""
    forecaster_steps: int
    repeats: int
    """Of each forecaster."""

    @property
    def wide_jobs(self) -> int:
        return ceil(self.candidates / STACK)

    @property
    def fine_jobs(self) -> int:
        # Each finalist runs with both penalties.
        return ceil(self.finalists * 2 * self.seeds / STACK)


BUDGETS: dict[Effort, Budget] = {
    "quick": Budget(2, 1, 1, 150, 10, 50, 20_000, 100, 1),
    "standard": Budget(12, 2, 2, 1000, 100, 1500, 100_000, 500, 3),
    "full": Budget(7000, 10, 10, 3000, 500, 6000, 200_000, 2000, 10),
}
