"""What every section of the settings shares."""

from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from omoptwin.errors import suggest

T = TypeVar("T")

# Names become file names and Snakemake wildcards.
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]*"
Id = Annotated[int, Field(ge=-(2**63), lt=2**63)]
Many = Annotated[list[T], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])]
"""A list, of which a single item may be written without brackets."""
ColumnType = Literal["continuous", "categorical"]
Effort = Literal["quick", "standard", "full"]


class Section(BaseModel):
    """Refuses unknown keys. A field's docstring is its line in the settings reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {field.alias or name: field for name, field in cls.model_fields.items()}
        settings = dict(given)
        for key, value in given.items():
            if key not in known:
                raise ValueError(f"unknown setting '{key}'. {suggest(str(key), known)}")
            # A choice may be written in any letter case, as in `level: RxNorm`.
            if isinstance(value, str) and value.lower() in get_args(known[key].annotation):
                settings[key] = value.lower()
        return settings


def require_one_role_each(columns: Iterable[str], added: Collection[str] = ()) -> None:
    """`added` are the columns that a study's results have of their own."""
    for name, count in Counter(name.casefold() for name in columns).items():
        if count > 1:
            raise ValueError(f"column '{name}' is named twice; each column has one role")
        if name in added:
            raise ValueError(f"the results add a column '{name}'; rename yours")


class CohortName(Section):
    """A cohort as a study's data."""

    cohort: str
    """A name from the `cohorts` section."""


Data = Path | CohortName


class Run(Section):
    """The settings that every study follows."""

    seed: int = Field(1, ge=0, lt=2**32)
    """Drives splits, training and sampling. The same seed repeats a run on the same CPU."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where models train. `auto` takes a CUDA GPU where there is one."""
    effort: Effort = "standard"
    """`quick` is a smoke run, `standard` is for results, `full` runs the papers' protocols."""
    compare: bool = False
    """Also train each method as published (`paper`) and the papers' comparators."""


class Study(Section):
    """What the workflow needs to know of any kind of study."""

    kind: str

    NOT_FOR_TRAINING: ClassVar[frozenset[str]] = frozenset()
    """Settings that `train` never reads, so that changing one retrains only if the data change."""
    NOT_FOR_SHARING: ClassVar[frozenset[str]] = frozenset()
    """Settings that may name patients, and so stay out of the report."""
    PUBLISHED: ClassVar[tuple[str, ...]] = ()
    """The tables of `Prepared.published`."""
    GENERATES: ClassVar[bool] = True
    """Whether the study has a `sample` step."""

    def datasets(self) -> dict[str, Data]:
        """The files and cohorts that the study reads, by the setting that names each."""
        return {name: value for name, value in self if isinstance(value, Path | CohortName)}

    def text_columns(self) -> list[str]:
        """Columns to read from a file as written, such as ids with leading zeros."""
        return []
