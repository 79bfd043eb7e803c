"""Settings of a `labs` study."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from omoptwin.config.base import Id, Many, Section, Study
from omoptwin.config.concepts import ConceptSet

Level = Literal["rxnorm", "atc3", "atc4", "atc5"]


class Drugs(Section):
    """Which drugs the series are conditioned on."""

    level: Level = "rxnorm"
    """Ingredients, or classes at one ATC level."""
    top: int = Field(10, ge=1, le=50)
    """How many of the significant drugs to take, by their KS statistic."""
    min_exposed: int = Field(20, ge=2)
    """A drug is ranked when this many training people are exposed, and as many are not."""


class Series(Section):
    """How measurements become series."""

    measurement: ConceptSet | None = None
    """The lab, such as `{loinc: 2345-7}` or `{concept_ids: [3004501, 3000483]}`."""
    visit_concept_ids: Literal["any"] | Many[Id] = [9201, 262]
    """The kinds of visit to use: by default inpatient stays and emergency admissions."""
    unit_concept_id: Id | None = None
    """The unit of the series. By default the lab's most frequent."""
    unit_factors: dict[Id, Annotated[float, Field(gt=0)]] = {}
    """Other units to convert, each with its factor. Values in any further unit are excluded."""
    length: int = Field(10, ge=3, le=100)
    """Values per series."""
    sampling: Literal["irregular", "regular", "each"] = "irregular"
    """`irregular`: daily means. `regular`: means of consecutive days. `each`: every value."""
    drugs: Annotated[Drugs | None, BeforeValidator(lambda v: None if v == "none" else v)] = Drugs()
    """The drugs to condition on, or `none`. A long table has no drugs."""
    demographics: Many[Literal["age", "sex"]] = []
    """Also condition on age at the first value, or on sex."""
    conditions: dict[str, ConceptSet] = {}
    """Also condition on these diagnoses, by name, when recorded by the day of the first value."""


class Labs(Study, Series):
    """What does this lab look like in patients on these drugs?"""

    kind: Literal["labs"]
    """The kind of study."""
    data: Path | None = None
    """A long table with one row per value, in place of the CDM."""
    id: str | None = None
    """With `data`: the column of the stay. Each stay gives one series."""
    person: str | None = None
    """With `data`: the column of the person, where one person has several stays."""
    time: str | None = None
    """With `data`: the column of the time, a date or a number."""
    time_unit: Literal["second", "minute", "hour", "day"] | None = None
    """With `data`: the unit of a numeric time. Not needed when `sampling` is `each`."""
    value: str | None = None
    """With `data`: the column of the value."""
    where: dict[str, Many[str]] = {}
    """With `data`: keep the rows with these values, such as `{lab: Glucose}`."""
    percentiles: tuple[float, float] = (1, 99)
    """Drop a series with a value outside these percentiles of the training people's values."""
    test_share: float = Field(0.3, ge=0.05, le=0.5)
    """The share of people held out for the report."""
    penalty: Literal["lp", "gp"] = "lp"
    """The critic's penalty: on slopes above 1 (`lp`), or on any slope other than 1 (`gp`)."""
    clinical_range: tuple[float, float] | None = None
    """The range that counts as normal. By default the reference range most often recorded."""

    NOT_FOR_TRAINING = frozenset({"data", "clinical_range"})
    PUBLISHED = ("series", "drug_ranking", "drug_classes")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.measurement is None) == (self.data is None):
            raise ValueError("give either 'measurement' (from the CDM) or 'data' (a long table)")
        if self.data and (missing := [k for k in ("id", "time", "value") if not getattr(self, k)]):
            raise ValueError(f"with 'data', also name the column for: {', '.join(missing)}")
        of_table = ("id", "person", "time", "time_unit", "value", "where")
        of_cdm = ("visit_concept_ids", "unit_concept_id", "unit_factors", "drugs")
        for key in (*of_cdm, "demographics", "conditions") if self.data else of_table:
            if key in self.model_fields_set and getattr(self, key):
                raise ValueError(f"'{key}' needs '{'measurement' if self.data else 'data'}'")
        if not 0 <= self.percentiles[0] < self.percentiles[1] <= 100:
            raise ValueError("'percentiles' must rise, within 0 to 100, such as [1, 99]")
        if self.clinical_range and self.clinical_range[0] >= self.clinical_range[1]:
            raise ValueError("'clinical_range' must rise, such as [70, 180]")
        return self

    def text_columns(self) -> list[str]:
        return [*self.where, *filter(None, (self.id, self.person))]

    def further(self) -> list[str]:
        """The columns of the conditions that are not drugs."""
        return [*sorted(set(self.demographics)), *(f"condition_{n}" for n in self.conditions)]
