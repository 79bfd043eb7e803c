"""The size of the search at each effort. Light, so that the Snakefile can plan its jobs."""

from dataclasses import dataclass
from math import ceil

from omoptwin.config.base import Effort

STACK = 50
"""The most models in one job."""


@dataclass(frozen=True)
class Search:
    candidates: int
    short_steps: int
    finalists: int
    seeds: int
    long_steps: int

    @property
    def wide_jobs(self) -> int:
        return ceil(self.candidates / STACK)

    @property
    def fine_jobs(self) -> int:
        # Each finalist runs with both penalties.
        return ceil(self.finalists * 2 * self.seeds / STACK)


SEARCH: dict[Effort, Search] = {
    "quick": Search(2, 20, 1, 1, 100),
    "standard": Search(12, 150, 2, 2, 500),
    "full": Search(7000, 1000, 10, 10, 2000),
}
