"""The whole of `config.yaml`."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from omoptwin.config.base import NAME_PATTERN, CohortName, Run
from omoptwin.config.cohorts import Cohort
from omoptwin.config.journeys import Journeys
from omoptwin.config.labels import Labels
from omoptwin.config.labs import Labs
from omoptwin.config.source import Source
from omoptwin.config.treatments import Treatments
from omoptwin.config.trials import Trials
from omoptwin.errors import suggest

AnyStudy = Labs | Journeys | Treatments | Labels | Trials


def _named(section: Any) -> Any:
    """Names become file names, also on file systems that ignore case."""
    taken = {"index"}
    for name in map(str, section if isinstance(section, dict) else ()):
        if not re.fullmatch(NAME_PATTERN, name) or len(name) > 100:
            raise ValueError(f"rename '{name}': use up to 100 letters, digits, '_' and '-'")
        if name.lower() in taken:
            raise ValueError(f"rename '{name}': that name is taken")
        taken.add(name.lower())
    return section or {}


class Project(Run):
    """The top level of `config.yaml`. Paths are relative to the project's folder."""

    source: Source | None = None
    """The CDM. Leave it out when every study reads a file."""
    min_cell_count: int = Field(5, ge=1)
    """Reports mask counts from 1 to one less than this, and whatever would reveal them."""
    cohorts: Annotated[dict[str, Cohort], BeforeValidator(_named)] = {}
    """Cohorts by name. A study reads one with `data: {cohort: NAME}`."""
    studies: Annotated[
        dict[str, Annotated[AnyStudy, Field(discriminator="kind")]], BeforeValidator(_named)
    ] = {}
    """Studies by name."""

    @model_validator(mode="after")
    def _references_exist(self) -> Self:
        if self.cohorts and not self.source:
            raise ValueError("'cohorts' need the CDM: add a 'source' section")
        for name, study in self.studies.items():
            if not study.datasets() and not self.source:
                raise ValueError(f"study '{name}' reads the CDM: add a 'source' section")
            for data in study.datasets().values():
                if isinstance(data, CohortName) and data.cohort not in self.cohorts:
                    hint = suggest(data.cohort, self.cohorts)
                    raise ValueError(f"study '{name}': unknown cohort '{data.cohort}'. {hint}")
        return self
