"""Where the CDM is, and how drug eras are made from it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from omoptwin.config.base import Section


class Demo(Section):
    """A simulated hospital, written as a DuckDB database under `results/demo`."""

    patients: int = Field(20_000, ge=100, le=2_000_000)
    """How many people it has."""


class Source(Section):
    """The OMOP CDM database. Give one of `path`, `url` and `demo`."""

    path: Path | None = None
    """A folder of CSV or Parquet tables."""
    url: str | None = None
    """A SQLAlchemy URL, such as `postgresql://me@db/omop` or `duckdb:///cdm.duckdb`."""
    demo: Demo | None = None
    """Use the simulated hospital."""
    cdm_schema: str | None = Field(None, alias="schema")
    """The schema of the clinical tables."""
    vocabulary_schema: str | None = None
    """The schema of the vocabulary, if it is another."""
    results_schema: str | None = None
    """The schema of the cohort table that ATLAS fills, if it is another."""
    vocabulary_path: Path | None = None
    """A folder that holds the vocabulary, such as an Athena download."""
    release_marker: str | None = None
    """A small table that every load changes, such as `cdm_source`, watched in place of the rest."""
    drug_eras: Literal["auto", "build", "table"] = "auto"
    """`auto` builds eras where the vocabulary allows, and otherwise reads `drug_era`."""
    persistence_days: int = Field(30, ge=0, le=3650)
    """The longest gap between exposures that a built era bridges."""
    jobs: int = Field(1, ge=1, le=64)
    """Into how many jobs, each with its own people, eras and series are split on a cluster."""

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if sum(place is not None for place in (self.path, self.url, self.demo)) != 1:
            raise ValueError("give exactly one of 'path', 'url' and 'demo'")
        return self
