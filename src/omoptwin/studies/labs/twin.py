"""`simulate` for a trained `labs` study."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import torch

from omoptwin.errors import InputError, suggest
from omoptwin.nn.training import generator
from omoptwin.studies.labs.checks import SUPPORT
from omoptwin.studies.labs.conditions import Conditions
from omoptwin.studies.labs.model import SeriesModel
from omoptwin.studies.twin import USUAL_N, Request, Twin

log = logging.getLogger(__name__)

BATCH = 32_768
MOST_AGE = 120
SWITCH = {"1": 1, "yes": 1, "true": 1, "0": 0, "no": 0, "false": 0}
SEXES = {"female": 1, "f": 1, "male": 0, "m": 0}


def _drug_ids(asked: Sequence[str | int], conditions: Conditions) -> list[int]:
    names, ids = conditions.drug_names, conditions.drug_ids
    known = {str(key).casefold(): drug for key, drug in zip([*ids, *names], ids * 2, strict=True)}
    parts = asked.split(",") if isinstance(asked, str) else list(map(str, asked))
    found: set[int] = set()
    while parts:
        # A class's name can hold commas, so take the longest run of parts that names a drug.
        runs = ((n, ",".join(parts[:n]).strip().casefold()) for n in range(len(parts), 0, -1))
        count, name = next((run for run in runs if run[1] in known), (1, parts[0].strip()))
        if name in known:
            found.add(known[name])
        elif name.casefold() != "none" or found or len(parts) > 1:
            raise InputError(f"'{name}' is not among this model's drugs. {suggest(name, names)}")
        parts = parts[count:]
    return sorted(found)


def _further(given: Mapping[str, str | float], conditions: Conditions) -> dict[str, float]:
    columns = {name.removeprefix("condition_"): name for name in conditions.further}
    values = {}
    for name, value in given.items():
        if name not in columns:
            raise InputError(f"This model is not conditioned on '{name}'. {suggest(name, columns)}")
        ages = {str(age): age for age in range(MOST_AGE + 1)}
        choices = {"age": ages, "sex": SEXES}.get(columns[name], SWITCH)
        if (text := str(value).strip().casefold().removesuffix(".0")) not in choices:
            wanted = f"whole years up to {MOST_AGE}" if choices is ages else ", ".join(choices)
            raise InputError(f"'{name}' cannot be '{value}'. Give {wanted}.")
        values[columns[name]] = float(choices[text])
    return values


def _side_by_side(batch: Callable[[int], pl.DataFrame], starts: range) -> Iterator[pl.DataFrame]:
    """A batch per core, in order. The operations are too small for torch to share out itself."""
    cores = torch.get_num_threads()
    try:
        with ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            for first in range(0, len(starts), 4 * cores):
                yield from pool.map(batch, starts[first : first + 4 * cores])
    finally:
        torch.set_num_threads(cores)


class LabsTwin(Twin):
    OPTIONS = frozenset({"n", "drugs", "given"})

    def _mix(self, request: Request, conditions: Conditions) -> pl.DataFrame:
        """The rows of conditions to draw from: as asked, and otherwise as in the cohort."""
        asked = [pl.Series(k, [v]) for k, v in _further(request.given or {}, conditions).items()]
        if request.drugs is not None or not conditions.drug_ids:
            drugs = _drug_ids(request.drugs or [], conditions)
            asked.insert(0, pl.Series("drugs", [drugs], pl.List(pl.Int64)))
        fixed, mix = pl.DataFrame(asked), self.private.get("mix")
        if mix is None:
            if fixed.width < 1 + len(conditions.further):
                raise InputError(
                    "The cohort's own mix is in the study's private folder, which is missing. "
                    "Give the drugs and every other condition."
                )
            return fixed.select("drugs", *conditions.further)
        alike = mix
        for column in fixed:
            value = pl.lit(column).first()
            near = (pl.col("age") - value).abs() <= 5 if column.name == "age" else None
            alike = alike.filter(pl.col(column.name) == value if near is None else near)
        if alike.height < SUPPORT and fixed.width:
            log.warning("Fewer than %d real series are like this: the model extrapolates.", SUPPORT)
            alike = mix
        return alike.with_columns(column.new_from_index(0, alike.height) for column in fixed)

    def draw(self, request: Request, seed: int) -> Iterator[pl.DataFrame]:
        model = SeriesModel.load(self.model)
        mix, n = self._mix(request, model.conditions), request.n or USUAL_N
        mix = model.conditions.blurred(mix, seed, exact_age="age" in (request.given or {}))

        def batch(start: int) -> pl.DataFrame:
            picks = np.random.default_rng([seed, start])
            rows = picks.integers(mix.height, size=min(BATCH, n - start))
            return model.simulate(mix, rows, generator(int(picks.integers(2**32))))

        return _side_by_side(batch, range(0, n, BATCH))
