"""Settings of a `trials` study."""

from graphlib import CycleError, TopologicalSorter
from typing import Literal, Self

from pydantic import Field, model_validator

from omoptwin.config.base import ColumnType, Data, Many, Study, require_one_role_each
from omoptwin.errors import suggest

MAX_COVARIATES = 100
ADDED_COLUMNS = ("replicate", "population", "in_range")


class Trials(Study):
    """What would this trial have shown in our patients?"""

    kind: Literal["trials"]
    """The kind of study."""
    data: Data
    """The trial, one row per participant: a file, or `{cohort: NAME}`."""
    target: Data | None = None
    """The patients to carry the result to: another trial, a file, or `{cohort: NAME}`."""
    arm: str
    """The column of the randomised arm."""
    control: str
    """The arm with which the others are compared."""
    time: str | None = None
    """With `event`: the column of the time from randomisation to the event or to censoring."""
    event: str | None = None
    """With `time`: the column that says whether the event was seen."""
    outcome: str | None = None
    """In place of `time` and `event`: the column of a binary or continuous outcome."""
    event_values: Many[str] = []
    """The values of `event` or `outcome` that mean the event. By default 1, true or yes."""
    horizon: float | None = Field(None, gt=0)
    """End all follow-up at this time, and give risks and restricted means there."""
    covariates: Many[str] = Field(min_length=1, max_length=MAX_COVARIATES)
    """Columns measured before randomisation."""
    condition_on: Many[str] | None = Field(None, min_length=1)
    """The covariates taken from the target. By default all that both tables have."""
    most_different: int | None = Field(None, ge=1)
    """Of those, take only this many: the ones in which trial and target differ most."""
    dag: list[tuple[str, str]] | None = None
    """Edges between covariates, as `[[cause, effect], ...]`. By default a graph that loses none."""
    suggest_above: float = Field(0.3, gt=0, le=1)
    """Suggest an edge for unconnected covariates whose Pearson and Spearman both exceed this."""
    twins: int = Field(10, ge=2, le=1000)
    """How many twin cohorts to draw of each population."""
    types: dict[str, ColumnType] = {}
    """Covariates whose inferred type is wrong, such as `{site: categorical}`."""

    NOT_FOR_TRAINING = frozenset(
        {"data", "target", "condition_on", "most_different", "suggest_above", "twins"}
    )

    @property
    def outcomes(self) -> list[str]:
        return [name for name in (self.time, self.event, self.outcome) if name]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not bool(self.time) == bool(self.event) != bool(self.outcome):
            raise ValueError("give either 'time' and 'event', or 'outcome'")
        if self.horizon and not self.time:
            raise ValueError("'horizon' needs 'time' and 'event'")
        if self.most_different and not self.target:
            raise ValueError("'most_different' needs 'target'")
        names = [*self.covariates, self.arm, *self.outcomes]
        require_one_role_each(names, ADDED_COLUMNS)
        for key, given in (("condition_on", self.condition_on or []), ("types", self.types)):
            for name in set(given) - set(self.covariates):
                raise ValueError(
                    f"'{key}' names '{name}', which is no covariate. "
                    + suggest(name, self.covariates)
                )
        self._check_dag(names)
        return self

    def _check_dag(self, names: list[str]) -> None:
        graph = TopologicalSorter[str]()
        for cause, effect in self.dag or []:
            for name in {cause, effect} - set(names):
                raise ValueError(f"'dag' names an unknown column '{name}'. {suggest(name, names)}")
            if effect == self.arm:
                raise ValueError(f"'dag' has an edge into '{effect}', but an arm is randomised")
            if cause not in self.covariates and effect in self.covariates:
                raise ValueError(
                    f"'dag' has an edge from '{cause}' to '{effect}', but covariates come before "
                    "randomisation: the arm and the outcomes cannot cause them"
                )
            graph.add(effect, cause)
        try:
            graph.prepare()
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise ValueError(f"'dag' has a cycle: {cycle}. Remove one of its edges") from None
