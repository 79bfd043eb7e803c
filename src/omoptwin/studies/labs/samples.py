"""The sets of series that the report compares."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from omoptwin.arrays import Array
from omoptwin.studies.labs.conditions import Conditions, matrix
from omoptwin.studies.labs.forecast import Task
from omoptwin.studies.steps import Prepared


@dataclass(frozen=True)
class Sample:
    values: Array
    conditions: Array
    early: Array
    """The conditions without drugs that began on the last value's day: a forecast cannot know."""
    people: Array
    """A number for each series' person; none for simulated series."""

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, rows: Array | slice) -> "Sample":
        people = self.people[rows] if len(self.people) else self.people
        return Sample(self.values[rows], self.conditions[rows], self.early[rows], people)

    @property
    def headcount(self) -> int:
        return len(np.unique(self.people))

    def one_each(self) -> "Sample":
        """A series per person. A classifier would recognise a person's other stays."""
        return self.rows(np.unique(self.people, return_index=True)[1]) if len(self.people) else self

    @property
    def task(self) -> Task:
        return Task.of(self.values, self.early)

    @classmethod
    def simulated(cls, values: Array, conditions: Array) -> Self:
        return cls(values, conditions, conditions, np.empty(0, np.int64))


def real_samples(prepared: Prepared, conditions: Conditions) -> tuple[Sample, Sample]:
    """The series of the people whom the model saw (training and validation), and of test people."""
    seen, context = prepared.training["series"], prepared.context
    series = pl.concat([seen, context["test"].select(seen.columns)])
    early = series.with_columns(context["early"].get_columns())
    people = context["people"]["person_id"].rank("dense").to_numpy()
    everyone = Sample(matrix(series), conditions.encode(series), conditions.encode(early), people)
    return everyone.rows(slice(seen.height)), everyone.rows(slice(seen.height, None))
