"""Who the demo hospital's patients are, and when it observes them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from omoptwin.arrays import Floats
from omoptwin.demo import concepts as c
from omoptwin.demo.truth import Flags, logistic

Ints = NDArray[np.int64]

YEAR = 365.25
OPENING_DAY = int(np.datetime64("2010-01-01").astype(np.int64))
EARLY_DAYS = 1150
"""General stays and check-ups fall in this first part of a person's observation. The liver
clinic and heart failure come later, so that no planted truth disturbs another."""


@dataclass
class People:
    """One element per person. Days count from 1970."""

    id: Ints
    birth: Ints
    female: Flags
    race: Ints
    bmi: Floats
    diabetes: Flags
    start: Ints
    end: Ints
    dies: Flags
    """Whether observation ends with death."""

    def age(self, who: Ints, day: Ints) -> Floats:
        return (day - self.birth[who]) / YEAR


def draw_people(rng: np.random.Generator, first: int, count: int) -> People:
    number = np.arange(first + 1, first + count + 1)
    # Real sites have negative ids, and ids that a float cannot hold.
    ids = np.select([number % 50 == 7, number % 50 == 9], [-number, 2**62 + number], number)
    age = 25 + 65 * rng.beta(3.2, 2.6, count)
    bmi = 28 * np.exp(rng.normal(0, 0.17, count))
    start = OPENING_DAY + rng.integers(0, 1800, count)
    return People(
        id=ids,
        birth=start - (age * YEAR).astype(np.int64),
        female=rng.random(count) < 0.51,
        race=rng.choice([c.WHITE, c.BLACK, c.ASIAN, 0], count, p=[0.66, 0.22, 0.09, 0.03]),
        bmi=bmi,
        diabetes=rng.random(count) < logistic(-1.1 + 0.1 * (bmi - 28) + 0.015 * (age - 60)),
        start=start,
        end=start + EARLY_DAYS + rng.integers(300, 2600, count),
        dies=rng.random(count) < logistic(-2.3 + 0.06 * (age - 60)),
    )
