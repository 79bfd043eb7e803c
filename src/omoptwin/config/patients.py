"""Settings that the studies of one row per patient share."""

from typing import Self

from pydantic import Field, model_validator

from omoptwin.config.base import ColumnType, Data, Many, Study, require_one_role_each


class Patients(Study):
    data: Data
    """One row per patient: a file, or `{cohort: NAME}`."""
    id: str | None = None
    """The column that identifies a patient. By default a cohort's `person_id`, or none."""
    features: Many[str] = Field(["*"], min_length=1)
    """Columns to predict from: names, or patterns such as `drug_*`. By default all others."""
    types: dict[str, ColumnType] = {}
    """Columns whose inferred type is wrong, such as `{ward: categorical}`."""

    NOT_FOR_TRAINING = frozenset({"data"})

    def roles(self) -> list[str]:
        """The columns that are no features."""
        return [self.id] if self.id else []

    def text_columns(self) -> list[str]:
        return [self.id] if self.id else []

    @model_validator(mode="after")
    def _one_role_each(self) -> Self:
        require_one_role_each([*self.features, *self.roles()])
        return self
