"""A trained study, as `omoptwin.load` and the command line use it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar

import polars as pl

from omoptwin.errors import InputError
from omoptwin.nn.store import Model
from omoptwin.studies.withheld import MARK, marked
from omoptwin.tables import Tables, read_tables

USUAL_N, MAX_DRAWS = 1000, 1_000_000_000


@dataclass(frozen=True)
class Request:
    """What to simulate. Each kind of study takes some of these."""

    input: pl.DataFrame | None = None
    n: int | None = None
    replicates: int | None = None
    drugs: Sequence[str | int] | None = None
    given: Mapping[str, str | float] | None = None


class Twin:
    OPTIONS: ClassVar[frozenset[str]]
    """The fields of `Request` that this kind of study takes."""

    notice = ""
    """Says so, if the model failed its privacy audit."""

    def __init__(self, model: Model, private: Tables) -> None:
        self.model = model
        self.private = private

    def text_columns(self) -> list[str]:
        """Columns to read from an input file as written, as `Study.text_columns` were."""
        return []

    def draw(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        """The simulated rows, in batches of bounded size."""
        raise NotImplementedError

    def predict(self, input: pl.DataFrame) -> pl.DataFrame:
        """Scores for new patients."""
        raise InputError(f"A {self.model.kind} study does not predict: use simulate.")

    def simulate(
        self,
        input: pl.DataFrame | None = None,
        *,
        n: int | None = None,
        replicates: int | None = None,
        drugs: Sequence[str | int] | None = None,
        given: Mapping[str, str | float] | None = None,
        seed: int = 1,
    ) -> pl.DataFrame:
        """Draws from the model. The same seed gives the same rows."""
        return pl.concat(self.stream(Request(input, n, replicates, drugs, given), seed))

    def stream(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        """As `simulate`, for more rows than memory holds."""
        for option, value in vars(request).items():
            if value is not None and option not in self.OPTIONS:
                taken = ", ".join(sorted(self.OPTIONS))
                raise InputError(f"A {self.model.kind} study takes {taken}, not '{option}'.")
            if isinstance(value, int) and not 1 <= value <= MAX_DRAWS:
                raise InputError(f"'{option}' must be between 1 and {MAX_DRAWS:,}.")
        if not 0 <= seed < 2**32:
            raise InputError(f"'seed' must be between 0 and {2**32 - 1:,}.")
        if self.notice:
            logging.getLogger(__name__).warning(self.notice.strip())
            return map(marked, self.draw(request, seed))
        return self.draw(request, seed)


def load(folder: Path) -> Twin:
    model = Model.load(folder / "model")
    import_module(f"omoptwin.studies.{model.kind}.twin")
    package = f"omoptwin.studies.{model.kind}."
    (kind,) = (cls for cls in Twin.__subclasses__() if cls.__module__.startswith(package))
    twin = kind(model, read_tables(folder / "private"))
    if (mark := folder / "model" / MARK).exists():
        twin.notice = mark.read_text()
    return twin
