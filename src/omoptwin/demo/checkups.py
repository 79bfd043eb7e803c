"""Each person's check-up, the history that precedes it, and infarctions that follow."""

import numpy as np

from omoptwin.arrays import Floats
from omoptwin.demo import concepts as c
from omoptwin.demo.people import EARLY_DAYS, YEAR
from omoptwin.demo.records import Records
from omoptwin.demo.truth import Flags, logistic


def add_checkups(records: Records) -> None:
    rng, people = records.rng, records.people
    count = len(people.id)
    who = np.arange(count)
    day = people.start + rng.integers(280, EARLY_DAYS - 100, count)
    visit = records.visit(who, c.OUTPATIENT, day, day)
    records.perform(who, "CHECK-UP", day, visit)

    def draw(log_odds: Floats) -> Flags:
        return records.chance(count, logistic(log_odds))

    older = (people.age(who, day) - 60) / 10
    black, heavier = people.race == c.BLACK, people.bmi - 28
    hypertension = draw(0.45 * older + 0.06 * heavier + 0.5 * black - 0.2)
    pressure = 122 + 19 * hypertension + 2.5 * older + 0.3 * heavier + rng.normal(0, 13, count)
    gfr = 80 - 7 * older + 5 * black - 4 * hypertension + rng.normal(0, 16, count)
    infarction = draw(0.45 * older - 0.6 * people.female + 0.4 * hypertension - 2.5)
    hypertrophy = draw(0.03 * (pressure - 140) + 0.6 * black - 2.1)
    statin = draw(0.35 * older + 1.8 * infarction - 0.3 * people.female - 0.7)
    family_history = draw(0.6 * infarction - 1.0)

    for name, values in {
        "Systolic pressure": pressure,
        "Body mass index": people.bmi,
        "Estimated GFR": np.maximum(gfr, 8),
        "Heart rate": 72 + 3 * people.female + 0.3 * heavier - older + rng.normal(0, 10, count),
        "Haemoglobin A1c": (5.5 + 1.3 * people.diabetes) * np.exp(rng.normal(0, 0.11, count)),
    }.items():
        done = records.chance(count, 0.97)
        records.measure(who[done], name, day[done], values[done], visit[done])
    records.diagnose(who[hypertension], "Hypertension", day[hypertension], visit[hypertension])

    before = day - rng.integers(1, 270, count)
    for family, present in {
        "Diabetes": people.diabetes & records.chance(count, 0.85),
        "Infarction": infarction,
        "Ventricular hypertrophy": hypertrophy,
        "Back pain": records.chance(count, 0.2),
        "Asthma": records.chance(count, 0.08),
    }.items():
        records.diagnose(who[present], family, before[present])
    for name, takes in (("atorvastatin", ~people.female), ("simvastatin", people.female)):
        taker = who[statin & takes]
        product = records.products(name, len(taker))
        records.prescribe(taker, product, before[taker], before[taker] + 89)
    for code, present in (("FAMILY-CVD", family_history), ("SMOKER", records.chance(count, 0.16))):
        records.observe(who[present], code, day[present])
    reviewed = records.chance(count, 0.1)
    verdict = people.diabetes[reviewed].astype(np.float64)
    records.observe(who[reviewed], "REVIEW-DM", day[reviewed], verdict)

    yearly_hazard = 0.012 * np.exp(0.4 * older + 0.015 * (pressure - 130) + 0.8 * infarction)
    later = day + 1 + rng.exponential(YEAR / yearly_hazard).astype(np.int64)
    seen = later <= people.end
    records.diagnose(who[seen], "Infarction", later[seen])

    # A few people move away and come back, which gives them a second observation period.
    back = who[~people.dies & records.chance(count, 0.05)]
    again = people.end[back] + rng.integers(200, 500, len(back))
    records.observe_between(back, again, again + 365)
    records.visit(back, c.OUTPATIENT, again, again)
