"""Settings of a `treatments` study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from omoptwin.config.base import Many
from omoptwin.config.patients import Patients

MAX_TREATMENTS = 50


class Treatments(Patients):
    """What outcome follows these treatments in this patient?"""

    kind: Literal["treatments"]
    """The kind of study."""
    features: Many[str] = Field(min_length=1)
    """Columns known before any treatment began: names, or patterns such as `drug_*`."""
    treatments: Many[str] = Field(min_length=1, max_length=MAX_TREATMENTS)
    """Columns that say whether each treatment was given, in any combination."""
    untreated_values: Many[str] = []
    """The values that mean a treatment was not given. By default 0, false or no."""
    outcome: str
    """The column of a binary or continuous outcome."""
    event_values: Many[str] = []
    """The values of `outcome` that mean the event. By default 1, true or yes."""
    reference_ranges: dict[str, tuple[float, float]] = {}
    """Features to give also as low, normal or high, such as `{sodium: [135, 145]}`."""
    max_missing: float = Field(0.3, ge=0, le=1)
    """Leave out the columns, and then the patients, with a larger share of missing values."""

    GENERATES = False

    def roles(self) -> list[str]:
        return [*super().roles(), *self.treatments, self.outcome]

    @model_validator(mode="after")
    def _ranges_ascend(self) -> Self:
        for name, (low, high) in self.reference_ranges.items():
            if low > high:
                raise ValueError(f"the reference range of '{name}' must be [low, high]")
        return self
