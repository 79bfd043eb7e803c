"""What is planted in the demo hospital. The simulation reads these, and so do the tests.

Every effect is invented, and says nothing about the real drug of the same name.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from omoptwin.arrays import Floats

Flags = NDArray[np.bool_]


class GlucoseDrug(NamedTuple):
    """A drug that adds `shift` mg/dL to glucose from the day on which it starts."""

    shift: float
    indication: str
    share_with_indication: float
    share_without: float


GLUCOSE_DRUGS = {
    "prednisone": GlucoseDrug(50, "transplant", 0.55, 0.10),
    "tacrolimus": GlucoseDrug(15, "transplant", 0.55, 0.055),
    "quinine": GlucoseDrug(-40, "infection", 0.35, 0.075),
    "pentamidine": GlucoseDrug(-25, "infection", 0.35, 0.10),
    "insulin glargine": GlucoseDrug(-16, "diabetes", 0.62, 0.02),
    "metformin": GlucoseDrug(-8, "diabetes", 0.42, 0.06),
}
"""Diabetes raises glucose by more than its drugs lower it, so they accompany higher glucose."""

DIABETES_SHIFT = 72.0
MG_DL_PER_MMOL_L = 18.016

CLINIC_VISITS = 12
"""The liver clinic's programme is complete after this many visits."""
CLINIC_LONGEST_GAP = 170
"""Days. A patient who stays away for longer has dropped out."""

HEART_FAILURE_DRUGS = ("sacubitril", "spironolactone", "digoxin")


def logistic(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def dropout_risk(bilirubin: Floats, albumin: Floats) -> Floats:
    """The chance that a clinic visit with these values is the patient's last by choice."""
    return logistic(-3.0 + 0.9 * np.log(bilirubin) - 1.0 * (albumin - 3.8))


def severity(age: Floats, nt_probnp: Floats, sodium: Floats) -> Floats:
    """How ill a heart-failure patient is on admission. It drives treatment and readmission."""
    strain: Floats = np.log(nt_probnp / 3000)
    return 0.02 * (age - 65) + 0.8 * strain - 0.12 * (sodium - 138)


def readmission_risk(
    severity: Floats, lvef: Floats, sacubitril: Flags, spironolactone: Flags
) -> Floats:
    """The chance of readmission within 30 days of discharge.

    Sacubitril helps more the lower the ejection fraction, and not at all from 50%.
    Spironolactone helps everyone a little. Digoxin, which the sickest get, does nothing.
    """
    weakness = np.clip(50 - lvef, 0, None) / 20
    treated = -1.1 * weakness * sacubitril - 0.4 * spironolactone
    return logistic(-1.1 + 0.8 * severity + 0.5 * weakness + treated)
