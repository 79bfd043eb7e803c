"""A trained `trials` study: twin cohorts of the trial, or of any population."""

import logging
from collections.abc import Iterator

import numpy as np
import polars as pl

from omoptwin.errors import INPUT, InputError
from omoptwin.nn.columns import text_columns, within_range
from omoptwin.sources.stored import match
from omoptwin.studies.trials.cohorts import cohorts
from omoptwin.studies.trials.encoding import Encoding
from omoptwin.studies.trials.population import completed, read_conditions
from omoptwin.studies.trials.simulator import Simulator
from omoptwin.studies.twin import Request, Twin

log = logging.getLogger(__name__)


class TrialsTwin(Twin):
    OPTIONS = frozenset({"input", "n", "replicates"})

    def text_columns(self) -> list[str]:
        return text_columns(Encoding.model_validate(self.model.description).columns)

    def draw(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        simulator, rng = Simulator(self.model), np.random.default_rng(seed)
        replicates = request.replicates or 1
        if request.input is None:
            return cohorts(simulator, request.n or simulator.patients, replicates, rng)
        if request.n:
            raise InputError("With an input, each of its rows gets a twin: use replicates, not n.")
        if request.input.is_empty():
            raise InputError(f"{INPUT} has no rows.")

        design, brought = simulator.design, request.input.columns
        present = [name for name in design.covariates if match(name, brought, INPUT)]
        names = present if design.any_conditions and present else design.conditioned
        if unused := [name for name in present if name not in names]:
            log.warning("Generated anew, as the study does not condition on them: %s", unused)
        if absent := [name for name in design.conditioned if name not in names]:
            log.warning("Generated, as the input lacks them: %s", absent)
        columns = [column for column in simulator.columns if column.name in names]
        shown = read_conditions(request.input, columns, INPUT)
        inside = pl.DataFrame({c.name: within_range(c, shown[c.name]) for c in columns})
        for flags in inside:
            if outside := int((~flags).sum()):
                known = shown.height - shown[flags.name].null_count()
                if outside == known > 1:
                    raise InputError(
                        f"{INPUT} has no value of '{flags.name}' that lies within the trial's. "
                        "Give it the trial's unit or categories."
                    )
                log.warning(
                    "%s: %d rows lie outside the trial's range, and get in_range false",
                    flags.name,
                    outside,
                )
        given = completed(shown, columns, rng)
        shown = shown.with_columns(inside.select(in_range=pl.all_horizontal(pl.all())))
        return cohorts(simulator, given.height, replicates, rng, given, shown)
