"""General inpatient stays: their drugs, and glucose that responds to some of them."""

from dataclasses import dataclass

import numpy as np

from omoptwin.arrays import Floats
from omoptwin.demo import concepts as c
from omoptwin.demo import truth
from omoptwin.demo.people import Ints
from omoptwin.demo.records import Records
from omoptwin.demo.truth import Flags

LONGEST_STAY = 36
INERT_DRUGS = [
    name
    for name in c.INGREDIENTS
    if name not in truth.GLUCOSE_DRUGS and name not in truth.HEART_FAILURE_DRUGS
]


@dataclass
class _Stays:
    who: Ints
    visit: Ints
    start: Ints
    days: Ints


def add_stays(records: Records) -> None:
    rng, people = records.rng, records.people
    # At most one stay in each of the first three years, so that no drug era spans two.
    who, year = np.nonzero(rng.random((len(people.id), 3)) < 0.3)
    count = len(who)
    start = people.start[who] + 20 + 365 * year + rng.integers(0, 280, count)
    long = np.minimum(11 + rng.geometric(0.18, count), LONGEST_STAY)
    days = np.where(records.chance(count, 0.64), long, rng.integers(2, 10, count))
    kind = rng.choice([c.INPATIENT, c.EMERGENCY_ADMISSION], count, p=[0.7, 0.3])
    stays = _Stays(who, records.visit(who, kind, start, start + days - 1), start, days)

    indications = {
        "diabetes": people.diabetes[who],
        "transplant": records.chance(count, 0.09),
        "infection": records.chance(count, 0.14),
    }
    for name, present in indications.items():
        coded = present & records.chance(count, 0.9)
        records.diagnose(who[coded], name.capitalize(), start[coded], stays.visit[coded])
    unmapped = records.chance(count, 0.1)
    records.leave_unmapped(who[unmapped], start[unmapped])
    _measure(records, stays, _treat(records, stays, indications))


def _treat(records: Records, stays: _Stays, indications: dict[str, Flags]) -> Floats:
    """Prescribes, and returns the drugs' summed shift of glucose by stay and day."""
    rng, count = records.rng, len(stays.who)
    shares: dict[str, float | Floats] = dict(
        zip(
            INERT_DRUGS,
            np.resize([0.3, 0.04, 0.12, 0.07, 0.2, 0.02], len(INERT_DRUGS)),
            strict=True,
        )
    )
    for name, drug in truth.GLUCOSE_DRUGS.items():
        indicated = indications[drug.indication]
        shares[name] = np.where(indicated, drug.share_with_indication, drug.share_without)

    shift = np.zeros((count, LONGEST_STAY))
    courses = []
    for name, share in shares.items():
        stay = np.flatnonzero(records.chance(count, share))
        late = rng.integers(1, np.minimum(stays.days[stay], 7))
        first = np.where(records.chance(len(stay), 0.3), late, 0)
        product = records.products(name, len(stay))
        for pair in c.COMBINATIONS:
            if pair[0] == name:
                product[records.chance(len(stay), 0.08)] = c.PRODUCTS[" / ".join(pair)]
        if name in truth.GLUCOSE_DRUGS:
            taking = np.arange(LONGEST_STAY) >= first[:, None]
            shift[stay] += truth.GLUCOSE_DRUGS[name].shift * taking
        courses.append((stay, first, product))

    # A course runs until discharge, and is ordered again each week.
    stay, first, product = map(np.concatenate, zip(*courses, strict=True))
    order_days = first[:, None] + np.arange(0, LONGEST_STAY, 7)
    course, week = np.nonzero(order_days < stays.days[stay, None])
    stay, day = stay[course], order_days[course, week]
    last = np.minimum(day + 6, stays.days[stay] - 1)
    start = stays.start[stay]
    records.prescribe(
        stays.who[stay], product[course], start + day, start + last, stays.visit[stay]
    )
    return shift


def _drift(rng: np.random.Generator, count: int, persistence: float) -> Floats:
    """A first-order autoregression with unit variance, by stay and day."""
    noise = rng.standard_normal((LONGEST_STAY, count))
    for day in range(1, LONGEST_STAY):
        noise[day] = persistence * noise[day - 1] + np.sqrt(1 - persistence**2) * noise[day]
    return noise.T


def _measure(records: Records, stays: _Stays, shift: Floats) -> None:
    rng, people, count = records.rng, records.people, len(stays.who)

    def personal(spread: float) -> Floats:
        """A factor that a person keeps from stay to stay."""
        return np.exp(rng.normal(0, spread, len(people.id)))[stays.who]

    def record(name: str, stay: Ints, day: Ints, values: Floats) -> None:
        records.measure(stays.who[stay], name, stays.start[stay] + day, values, stays.visit[stay])

    diabetes = people.diabetes[stays.who]
    level = (122 + truth.DIABETES_SHIFT * diabetes) * personal(0.11)
    variability = np.where(diabetes, 0.16, 0.1) * personal(0.3)
    # The stress of admission fades within days.
    stress = rng.exponential(0.08, (count, 1)) * np.exp(-np.arange(LONGEST_STAY) / 2.5)
    daily = level[:, None] * np.exp(variability[:, None] * _drift(rng, count, 0.6) + stress)

    in_hospital = np.arange(LONGEST_STAY) < stays.days[:, None]
    tested_share = rng.choice([1.0, 0.8], (count, 1), p=[0.55, 0.45])
    stay, day = np.nonzero(in_hospital & (rng.random(daily.shape) < tested_share))
    draws = 1 + rng.poisson(np.where(diabetes[stay], 0.7, 0.2))
    panel = np.flatnonzero(records.chance(len(stay), 0.45))
    for name, typical, between, within in (
        ("Creatinine", 1.0, 0.3, 0.12),
        ("Potassium", 4.1, 0.06, 0.07),
    ):
        values = typical * personal(between)[:, None] * np.exp(within * _drift(rng, count, 0.7))
        record(name, stay[panel], day[panel], values[stay[panel], day[panel]])
    stay, day = np.repeat(stay, draws), np.repeat(day, draws)
    glucose = daily[stay, day] * np.exp(rng.normal(0, 0.05, len(stay))) + shift[stay, day]
    hypoglycaemia = records.chance(len(stay), 0.012)
    glucose[hypoglycaemia] = rng.uniform(35, 65, hypoglycaemia.sum())
    record("Glucose", stay, day, np.maximum(glucose, 20))
