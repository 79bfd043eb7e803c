"""The liver clinic: repeated visits that end in completion, drop-out, death or censoring."""

import numpy as np

from omoptwin.demo import concepts as c
from omoptwin.demo import truth
from omoptwin.demo.people import EARLY_DAYS, Ints
from omoptwin.demo.records import Records


def add_clinic(records: Records, who: Ints) -> None:
    """Enrols these people. A death in the programme brings the person's end forward."""
    rng, people, count = records.rng, records.people, len(who)
    day = people.start[who] + EARLY_DAYS + rng.integers(0, 200, count)
    records.diagnose(who, "Liver disease", day - 30)
    age = people.age(who, day)
    damage = rng.normal(0.1, 0.7, count) + 0.01 * (age - 60) - 0.2 * people.female[who]
    yearly_decline = rng.normal(0.15, 0.15, count) + 0.08 * damage
    own_albumin, own_platelets = rng.normal(0, 0.25, count), rng.normal(0, 0.22, count)

    attending = np.ones(count, bool)
    for _ in range(truth.CLINIC_VISITS):
        values = {
            "Bilirubin": np.exp(damage + rng.normal(0, 0.15, count)).clip(0.1, 45),
            "Albumin": 3.9 - 0.3 * damage + own_albumin + rng.normal(0, 0.18, count),
            "Platelets": 240 * np.exp(own_platelets - 0.15 * damage + rng.normal(0, 0.1, count)),
        }
        here = np.flatnonzero(attending)
        visit = records.visit(who[here], c.OUTPATIENT, day[here], day[here])
        records.perform(who[here], "LIVER-VISIT", day[here], visit)
        for (name, value), done_share in zip(values.items(), (0.98, 0.93, 0.85), strict=True):
            done = records.chance(len(here), done_share)
            tested = here[done]
            records.measure(who[tested], name, day[tested], value[tested], visit[done])

        # Sicker patients are called back sooner.
        gap = 95 * np.exp(rng.normal(0, 0.3, count) - 0.1 * damage)
        gap = gap.clip(21, truth.CLINIC_LONGEST_GAP).astype(np.int64)
        dies = attending & records.chance(count, truth.logistic(-5.2 + damage + 0.03 * (age - 60)))
        death_day = np.minimum(day + rng.integers(1, gap), people.end[who])
        people.end[who[dies]], people.dies[who[dies]] = death_day[dies], True
        leaves = records.chance(count, truth.dropout_risk(values["Bilirubin"], values["Albumin"]))
        day = day + gap
        attending &= ~leaves & (day <= people.end[who])
        damage = damage + yearly_decline * gap / 365 + rng.normal(0, 0.012, count) * np.sqrt(gap)
