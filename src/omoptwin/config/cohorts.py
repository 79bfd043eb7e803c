"""Settings of a cohort: who enters and when, and the columns that a study gets."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from omoptwin.config.base import Id, Many, Section
from omoptwin.config.cohort_events import (
    DOMAIN_TABLES,
    After,
    Before,
    Criterion,
    Feature,
    Measure,
    Outcome,
    Records,
    Treatment,
)
from omoptwin.config.concepts import ConceptSet

ATLAS_KEYS = {"ConceptSets", "PrimaryCriteria", "InclusionRules", "expression"}
NO_ATLAS_JSON = (
    "an ATLAS definition (JSON) is not read, since a part of it could be lost unnoticed. Generate "
    "the cohort in ATLAS, and name its table: entry: {table: cohort, id: ITS_NUMBER}"
)


def _refuse_atlas(given: Any) -> Any:
    if isinstance(given, dict) and ATLAS_KEYS & set(given):
        raise ValueError(NO_ATLAS_JSON)
    name = given.get("file") if isinstance(given, dict) else given
    if str(name).casefold().endswith(".json"):
        raise ValueError(NO_ATLAS_JSON)
    return given


class Entry(Records):
    """What brings a person into the cohort: a record, or a row of an OHDSI cohort table."""

    during: ConceptSet | None = None
    """Only records made in these kinds of visit. The entry then starts and ends with the visit."""
    table: str | None = None
    """The name of an OHDSI cohort table in the source, such as `cohort`."""
    file: Path | None = None
    """A file with the four columns of an OHDSI cohort table."""
    id: Id | None = None
    """The `cohort_definition_id` to take from a `table` or `file` that holds several."""

    INSTEAD = ("table", "file")

    _no_atlas = model_validator(mode="before")(_refuse_atlas)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.id is not None and self.domain:
            raise ValueError("'id' needs 'table' or 'file'")
        if self.during and self.domain in (None, "visit"):
            raise ValueError("'during' does not go with 'table', 'file' or 'visit'")
        return self


class Prevalent(Section):
    """A 0/1 column for every concept that enough entries have."""

    domains: Many[Literal["condition", "drug", "procedure", "observation", "measurement"]] = Field(
        ["condition", "drug", "procedure"], min_length=1
    )
    """Where to look. Drugs count by ingredient where the vocabulary knows it."""
    share: float = Field(0.05, gt=0, lt=1)
    """The least share of entries that have the concept."""
    window: Before = ("-365", "-1")
    """The first and last day to look at. The index day's records include its treatments."""
    top: int = Field(500, ge=1, le=5000)
    """At most this many columns, the most prevalent first."""


class Labels(Section):
    """Columns from a chart-review file. People who are not in it get empty cells."""

    file: Path
    """The file."""
    columns: Many[str] = Field(min_length=1)
    """The columns to take."""
    id: str = "person_id"
    """The column that holds the CDM's person_id."""
    date: str | None = None
    """The column of the index date, where a person's entries were reviewed separately."""


class Visits(Records):
    """Makes one row of each day with such a record, with the columns `day` and `ending`."""

    window: After = ("0", "any")
    """The first and last day of the programme. Whoever attends until its end has completed it."""
    measures: dict[str, Measure] = {}
    """Columns for each visit, by name."""
    dropout_after: int = Field(ge=1, le=36_500)
    """Whoever is observed for this many days after a visit without another has dropped out."""
    complete_after: int | None = Field(None, ge=1)
    """The number of visits that completes the programme."""


class Cohort(Section):
    """People and index dates, with named columns. Any study takes it as `{cohort: NAME}`."""

    entry: Entry
    """What brings a person in."""
    occurrence: Literal["first", "first_eligible", "every"] | None = None
    """Which of a person's entries count. By default the `first`, or `every` one of a table."""
    index: Literal["start", "end"] = "start"
    """Whether the index date is the entry's start, such as admission, or its end."""
    min_age: int | None = Field(None, ge=0)
    """The lowest age on the index date, in completed years."""
    max_age: int | None = Field(None, ge=0)
    """The highest age on the index date, in completed years."""
    prior_observation: int = Field(0, ge=0, le=36_500)
    """Days of unbroken observation needed before the index date."""
    require: dict[str, Criterion] = {}
    """History that an entry must have, by name."""
    exclude: dict[str, Criterion] = {}
    """History that rules an entry out, by name."""
    features: dict[str, Feature] = {}
    """Columns of what was known on the index date, by name."""
    prevalent: Prevalent | None = None
    """Further features: all concepts above a prevalence."""
    treatments: dict[str, Treatment] = {}
    """Columns of what was given, by name."""
    outcomes: dict[str, Outcome] = {}
    """Columns of what followed, by name."""
    labels: Labels | None = None
    """Columns from a chart-review file."""
    visits: Visits | None = None
    """One row per repeated visit, in place of one per entry."""

    _no_atlas = model_validator(mode="before")(_refuse_atlas)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, count in Counter(self.columns()).items():
            if count > 1:
                raise ValueError(f"two columns would be named '{name}'. Rename one")
        if self.max_age is not None and (self.min_age or 0) > self.max_age:
            raise ValueError("'min_age' is above 'max_age'")
        if self.visits and self.occurrence == "every":
            raise ValueError("'visits' follows each person once, so 'occurrence' cannot be 'every'")
        return self

    @property
    def kept_occurrence(self) -> str:
        return self.occurrence or ("first" if self.entry.domain or self.visits else "every")

    def columns(self) -> list[str]:
        """The columns of the cohort's rows, in order. Those of `prevalent` follow them."""
        names = ["person_id", "index_date", *self.features, *self.treatments]
        for name, outcome in self.outcomes.items():
            names += [name, outcome.time] if outcome.time else [name]
        names += self.labels.columns if self.labels else []
        return [*names, "day", *self.visits.measures, "ending"] if self.visits else names

    def parts(self) -> dict[str, Records]:
        """Everything that names records, by its place in the settings."""
        parts: dict[str, Records] = {"entry": self.entry}
        if self.entry.during:
            parts["entry.during"] = Records(visit=self.entry.during)
        for key in ("require", "exclude", "features", "treatments", "outcomes"):
            parts |= {f"{key}.{name}": part for name, part in getattr(self, key).items()}
        if self.visits:
            parts["visits"] = self.visits
            parts |= {f"visits.measures.{name}": m for name, m in self.visits.measures.items()}
        return parts

    def files(self) -> list[Path]:
        """The files that the cohort reads."""
        return [part.file for part in (self.entry, self.labels) if part and part.file]

    def tables(self) -> list[str]:
        """The source's tables that the cohort reads. A site may lack `death` or the vocabulary."""
        domains = {part.domain for part in self.parts().values()}
        domains.update(self.prevalent.domains if self.prevalent else ())
        return [
            *("person", "observation_period", "death"),
            *(table for domain, table in DOMAIN_TABLES.items() if domain in domains),
            *([self.entry.table] if self.entry.table else []),
            *("concept", "concept_ancestor", "concept_relationship", "vocabulary"),
        ]
