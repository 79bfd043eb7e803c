"""Heart-failure admissions, with confounded treatments and readmissions."""

import numpy as np

from omoptwin.demo import concepts as c
from omoptwin.demo import truth
from omoptwin.demo.people import EARLY_DAYS, Ints
from omoptwin.demo.records import Records


def add_heart_failure(records: Records, who: Ints) -> None:
    """Admits these people once. Observation of a few of them ends soon after discharge."""
    rng, people, count = records.rng, records.people, len(who)
    start = people.start[who] + EARLY_DAYS + rng.integers(30, 200, count)
    end = start + rng.integers(3, 10, count)
    visit = records.visit(who, c.EMERGENCY_ADMISSION, start, end)
    records.diagnose(who, "Heart failure", start, visit)
    records.perform(who, "ECHO", start, visit)
    lost = records.chance(count, 0.02)
    people.end[who[lost]] = (end + rng.integers(1, 30, count))[lost]

    congestion = rng.standard_normal(count)
    lvef = (41 + 4 * people.female[who] - 3 * congestion + rng.normal(0, 12, count)).clip(10, 75)
    values = {
        "Ejection fraction": lvef.round(),
        "NT-proBNP": (3000 * np.exp(0.7 * congestion + rng.normal(0, 0.5, count))).round(),
        "Sodium": (138 - 1.5 * congestion + rng.normal(0, 3, count)).round(),
        "Creatinine": 1.2 * np.exp(0.12 * congestion + rng.normal(0, 0.28, count)),
        "Systolic pressure": 128 - 5 * congestion + rng.normal(0, 18, count),
    }
    for name, value in values.items():
        # What confounds treatment is always recorded, so that adjustment can recover the truth.
        done = records.chance(count, 0.95 if name == "Systolic pressure" else 1.0)
        records.measure(who[done], name, start[done], value[done], visit[done])

    lvef = values["Ejection fraction"]
    severity = truth.severity(people.age(who, start), values["NT-proBNP"], values["Sodium"])
    log_odds = {
        "sacubitril": -0.4 - 0.04 * (lvef - 42) - 0.3 * severity,
        "spironolactone": -0.2 + 0.4 * severity - 1.2 * np.log(values["Creatinine"] / 1.2),
        "digoxin": -1.1 + 0.95 * severity,
    }
    given = {name: records.chance(count, truth.logistic(odds)) for name, odds in log_odds.items()}
    for name, takes in given.items():
        product = records.products(name, int(takes.sum()))
        first = start + rng.integers(1, 3, count)
        records.prescribe(who[takes], product, first[takes], end[takes], visit[takes])

    risk = truth.readmission_risk(severity, lvef, given["sacubitril"], given["spironolactone"])
    soon = records.chance(count, risk)
    back = end + np.where(soon, rng.integers(1, 31, count), rng.integers(31, 1500, count))
    seen = back <= people.end[who]
    who, back = who[seen], back[seen]
    visit = records.visit(who, c.EMERGENCY_ADMISSION, back, np.minimum(back + 4, people.end[who]))
    records.diagnose(who, "Heart failure", back, visit)
