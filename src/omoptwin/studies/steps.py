"""The steps that every kind of study has, and what they hand to each other.

Each is a module of the study's package with one plain function of the same name. The job runner
does all reading and writing.

    prepare(settings, inputs, run) -> Prepared
    train(settings, training, run) -> Trained
    sample(settings, prepared, trained, run) -> Tables, one of them `synthetic`
    evaluate(settings, prepared, trained, samples, run) -> Findings
    report(settings, figures) -> Page

`inputs` holds a `Dataset` for each setting that names a file or cohort; for `labs`, the tables
of its series. A study that generates nothing has no `sample`. The module `twin` holds the
study's subclass of `studies.twin.Twin`.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import polars as pl

from omoptwin.nn.store import Model
from omoptwin.tables import Tables, read_tables, write_tables


@dataclass(frozen=True)
class Dataset:
    """The rows of a file or cohort."""

    rows: pl.DataFrame
    attrition: pl.DataFrame
    origin: str
    """What to call it in a message."""


@dataclass(frozen=True)
class Prepared:
    training: Tables
    """All that `train` sees. Any change here, of row order too, retrains."""
    context: Tables
    """What later steps need besides. `attrition` goes into the report."""
    published: Tables = field(default_factory=dict)
    """Written as `results/studies/NAME/TABLE.parquet`."""


@dataclass(frozen=True)
class Trained:
    model: Model
    """What users keep. It holds no patient's row."""
    others: dict[str, Model] = field(default_factory=dict)
    """Models that only the report needs: folds, bootstrap refits, comparators."""
    history: Tables = field(default_factory=dict)
    """What was measured during training."""
    private: Tables = field(default_factory=dict)
    """Patient-level tables that some commands need."""

    def save(self, folder: Path) -> None:
        self.model.save(folder / "model")
        for name, model in self.others.items():
            model.save(folder / "others" / name)
        write_tables(self.history, folder / "history")
        write_tables(self.private, folder / "private")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            Model.load(folder / "model"),
            {path.name: Model.load(path) for path in sorted(folder.glob("others/*"))},
            read_tables(folder / "history"),
            read_tables(folder / "private"),
        )
