"""The parts of a cohort's settings that name records, and windows in which to look for them."""

import re
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, Field, model_validator

from omoptwin.config.base import Id, Section
from omoptwin.config.concepts import ConceptSet

DOMAIN_TABLES = {
    "condition": "condition_occurrence",
    "drug": "drug_exposure",
    "procedure": "procedure_occurrence",
    "observation": "observation",
    "measurement": "measurement",
    "visit": "visit_occurrence",
}
VALUED_DOMAINS = ("measurement", "observation")
ANY_DAYS = 1_000_000
"""What `any` stands for: further than any two dates in a record lie apart."""


class Day(NamedTuple):
    """One end of a window: days from the index date, or from the entry's start or end."""

    anchor: str
    offset: int


def bounds(window: tuple[str, str]) -> tuple[Day, Day]:
    """A window's first and last day."""

    def day(text: str, unbounded: int) -> Day:
        if text == "any":
            return Day("index", unbounded)
        if text in ("start", "end"):
            return Day(text, 0)
        if found := re.fullmatch(r"(?:(start|end)(?=[+-]))?([+-]?\d{1,5})", text.replace(" ", "")):
            return Day(found[1] or "index", int(found[2]))
        raise ValueError(f"'{text}' is no day. Write it like -365, 0, 'any', 'end' or 'end+30'")

    return day(window[0], -ANY_DAYS), day(window[1], ANY_DAYS)


def _in_order(window: tuple[str, str]) -> tuple[str, str]:
    first, last = bounds(window)
    order = ["start", "index", "end"].index
    if order(first.anchor) >= order(last.anchor) and first.offset > last.offset:
        raise ValueError("the window ends before it starts. Write it like [-365, 0]")
    return window


def _by_index(window: tuple[str, str]) -> tuple[str, str]:
    first, last = bounds(window)
    if "end" in (first.anchor, last.anchor) or last.offset > 0:
        raise ValueError(
            "this window cannot pass the index date, so it ends at 0 or before. "
            "Later records belong under 'treatments' or 'outcomes'"
        )
    return window


def _from_index(window: tuple[str, str]) -> tuple[str, str]:
    first, _ = bounds(window)
    if first.anchor == "start" or first.offset < 0:
        raise ValueError("this window cannot start before the index date. Write it like [1, 30]")
    return window


Window = Annotated[tuple[str, str], AfterValidator(_in_order)]
Before = Annotated[Window, AfterValidator(_by_index)]
After = Annotated[Window, AfterValidator(_from_index)]


class Records(Section):
    """Records of one kind: give one of the six concept sets."""

    condition: ConceptSet | None = None
    """Diagnoses."""
    drug: ConceptSet | None = None
    """Drug exposures."""
    procedure: ConceptSet | None = None
    """Procedures."""
    observation: ConceptSet | None = None
    """Observations, such as family history."""
    measurement: ConceptSet | None = None
    """Labs and vital signs."""
    visit: ConceptSet | None = None
    """Visits of these kinds."""
    at_least: float | None = None
    """Only measurements or observations with this value or a higher one."""
    at_most: float | None = None
    """Only measurements or observations with this value or a lower one."""
    unit_concept_id: Id | None = None
    """The unit of the values. By default the most frequent; values in others are left out."""
    unit_factors: dict[Id, Annotated[float, Field(gt=0)]] = {}
    """Other units to convert to `unit_concept_id`, each with its factor. 0 stands for no unit."""

    INSTEAD: ClassVar[tuple[str, ...]] = ()
    """Settings that can take the place of a concept set."""

    @property
    def domain(self) -> str | None:
        return next((domain for domain in DOMAIN_TABLES if getattr(self, domain)), None)

    @property
    def has_threshold(self) -> bool:
        return self.at_least is not None or self.at_most is not None

    def _kinds(self) -> list[str]:
        return [key for key in (*DOMAIN_TABLES, *self.INSTEAD) if getattr(self, key)]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self._kinds()) != 1:
            raise ValueError(f"give exactly one of: {', '.join([*DOMAIN_TABLES, *self.INSTEAD])}")
        for key in ("at_least", "at_most", "unit_concept_id", "value"):
            if (
                getattr(self, key, None) not in (None, "count")
                and self.domain not in VALUED_DOMAINS
            ):
                raise ValueError(f"'{key}' needs 'measurement' or 'observation'")
        if self.unit_factors and self.unit_concept_id is None:
            raise ValueError("'unit_factors' needs 'unit_concept_id', the unit to convert to")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise ValueError("'at_least' is above 'at_most', so no value would match")
        return self


class Criterion(Records):
    """History that an entry must have, or must not have."""

    window: Before = ("any", "0")
    """The first and last day to look at, counted from the index date."""
    times: int = Field(1, ge=1)
    """On how many different days it is recorded, at the least."""


class Column(Records):
    """1 if there is such a record in the window and 0 if not; or else a value."""

    window: Window
    """The first and last day to look at."""
    value: Literal["first", "last", "mean", "min", "max", "count"] | None = None
    """Give a measurement's or observation's value, or `count` the days with a record."""


class Feature(Column):
    """What was known on the index date."""

    window: Before = ("any", "0")
    """The first and last day to look at, counted from the index date."""
    person: Literal["age", "sex", "year"] | None = None
    """Age, sex or the index date's year. `age: age` is short for `age: {person: age}`."""
    race: ConceptSet | None = None
    """1 for these races, 0 for others, and empty where none is recorded."""
    ethnicity: ConceptSet | None = None
    """1 for these ethnicities, 0 for others, and empty where none is recorded."""

    INSTEAD = ("person", "race", "ethnicity")

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, given: Any) -> Any:
        return {"person": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _timeless(self) -> Self:
        if self.domain is None and (self.value or self.window != ("any", "0")):
            raise ValueError(f"'{self._kinds()[0]}' takes no 'window' and no 'value'")
        return self


class Measure(Column):
    """What was known at a repeated visit."""

    window: Before = ("0", "0")
    """The first and last day to look at, counted from the visit."""


class Treatment(Column):
    """What was given in a window."""

    window: Window = ("0", "0")
    """The first and last day to look at, such as `[0, end]` for a whole stay."""

    @model_validator(mode="after")
    def _ends(self) -> Self:
        if self.window[1] == "any":
            raise ValueError("a treatment's window needs a last day, such as [0, 30] or [0, end]")
        return self


class Outcome(Column):
    """What followed."""

    window: After = ("1", "any")
    """The first and last day to look at. Only an outcome with `time` can do without a last day."""
    death: bool = False
    """Death is the outcome; or, beside a concept set, counts as the outcome too."""
    time: str | None = None
    """The name of a further column: the days to the outcome, or to the end of follow-up."""

    INSTEAD = ("death",)

    def _kinds(self) -> list[str]:
        kinds = super()._kinds()
        return [kind for kind in kinds if kind != "death"] or kinds

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.value and (self.time or self.death):
            raise ValueError("'value' goes with neither 'time' nor 'death'")
        if self.window[1] == "any" and not self.time:
            raise ValueError(
                "give a 'window' with a last day, such as [1, 30], or name a 'time' column "
                "for the days to the outcome"
            )
        return self
