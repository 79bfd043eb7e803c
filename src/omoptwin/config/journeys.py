"""Settings of a `journeys` study."""

from typing import Literal, Self

from pydantic import Field, model_validator

from omoptwin.config.base import ColumnType, Data, Many, Section, Study, require_one_role_each

ADDED_COLUMNS = ("replicate", "simulated")
MAX_COLUMNS = 200


class Dropout(Section):
    """How each journey ended."""

    column: str
    """The column of the ending: the same on all of a patient's rows, or given on the last."""
    values: Many[str] = Field(min_length=1)
    """The values that mean drop-out, one per reason. Any other is completion or censoring."""
    ongoing: Many[str] = []
    """The values that mean "still in the study", with `""` for an empty cell."""


class Journeys(Study):
    """How will this patient's visits go on, and who will drop out?"""

    kind: Literal["journeys"]
    """The kind of study."""
    data: Data
    """A file with one row per visit, or `{cohort: NAME}`."""
    id: str
    """The column of the patient."""
    time: str
    """The column of the visit's time: a number, such as the study day or the age, or a date."""
    static: Many[str] = Field([], max_length=MAX_COLUMNS)
    """Columns that are known by the first visit and do not change."""
    measures: Many[str] = Field(min_length=1, max_length=MAX_COLUMNS)
    """Columns that are measured at the visits. Cells may be empty."""
    dropout: Dropout | None = None
    """How each journey ended. Without it, endings are forecast but none is called drop-out."""
    types: dict[str, ColumnType] = {}
    """Overrides the inferred type of a static column or measure, such as `{stage: continuous}`."""
    horizon: int = Field(3, ge=1, le=100)
    """`dropout_risk_horizon` is the risk of dropping out before this many more visits."""
    show: Many[str] = Field([], max_length=200)
    """Ids of the patients on the patient-level page. By default those at the highest risk."""

    NOT_FOR_TRAINING = frozenset({"data", "show"})
    NOT_FOR_SHARING = frozenset({"show"})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_one_role_each(self.columns(), ADDED_COLUMNS)
        if self.dropout and "" in self.dropout.values:
            raise ValueError("an empty cell cannot mean drop-out; give those patients a reason")
        if self.dropout and (both := set(self.dropout.values) & set(self.dropout.ongoing)):
            raise ValueError(f"'{min(both)}' cannot mean both drop-out and 'ongoing'")
        return self

    def columns(self) -> list[str]:
        ending = [self.dropout.column] if self.dropout else []
        return [self.id, self.time, *self.static, *self.measures, *ending]

    def text_columns(self) -> list[str]:
        return [self.id]
