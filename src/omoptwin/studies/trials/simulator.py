"""Draws twins from a saved default model, and gives each arm's expected outcome without drawing."""

import numpy as np
import polars as pl
import torch
from torch import Tensor

from omoptwin.arrays import Array
from omoptwin.nn.stack import restore
from omoptwin.nn.store import Model
from omoptwin.nn.training import generator
from omoptwin.studies.trials.encoding import Encoding, tensor
from omoptwin.studies.trials.families import Levels, Observed, draw, strike

CPU = torch.device("cpu")
PARTICLES = 32
BLOCK = 4096
"""Rows that go through the network at once: few enough to stay in the processor's cache."""


class Simulator:
    def __init__(self, model: Model) -> None:
        self.encoding = Encoding.model_validate(model.description)
        self.design, self.columns = self.encoding.design, self.encoding.columns
        self.allocation, self.patients = self.encoding.allocation, self.encoding.patients
        self.unused = generator(0)
        self.cascade = self.encoding.cascade(1, self.unused).requires_grad_(False)
        restore(self.cascade, model.tensors)
        self.cascade.prune()
        self.model = model

    def draw(self, given: pl.DataFrame, arm: Array, rng: np.random.Generator) -> pl.DataFrame:
        """A twin for each entry of `arm`, with the values of `given`, which may have no columns."""
        frame, added, censoring = self._covariates(given, arm, rng)
        arms, encoding = torch.from_numpy(arm)[None], self.encoding
        last, (coefficients, baseline) = self.cascade.families[-1], _last_layer(self.model)
        index = self._indexes(frame, added, coefficients).gather(1, arms[:, None])[:, 0, :, None]
        if encoding.outcome:
            if isinstance(last, Levels) and not self.design.flags:
                index = last.with_mean(index, baseline, arms)
            chances = last.chances(index, baseline, arms)
            codes = draw(chances, _uniform(rng, len(arm)))[0].numpy()
            binary = self.design.kind == "binary"
            outcomes = [
                self.design.write_event(codes) if binary else encoding.outcome.decode(codes, rng)
            ]
        else:
            readings = [strike(index, baseline, arms, _uniform(rng, len(arm)))]
            if len(encoding.clocks) > 1:
                chances = last.chances(censoring, self.cascade.paths[-1].baseline, arms)
                readings.append(
                    draw(chances, _uniform(rng, len(arm))) + 1 - _uniform(rng, len(arm))
                )
            times = [
                clock.decode(own[0].double().numpy(), rng)
                for clock, own in zip(encoding.clocks, readings, strict=True)
            ]
            time = pl.Series(self.design.time, np.min(times, 0))
            whole = encoding.clocks[0].column.dtype == "integer"
            event = self.design.write_event(times[0] <= times[-1])
            outcomes = [time.cast(pl.Int64) if whole else time, event]
        return frame.with_columns(self.design.write_arm(arm), *outcomes).select(self.design.layout)

    def expected(
        self,
        given: pl.DataFrame,
        refits: Model,
        weights: Array,
        grid: Array,
        rng: np.random.Generator,
        *,
        as_they_are: bool = False,
    ) -> Array:
        """(refits, arms, grid): survival, or the mean, were all these patients given each arm.

        Args:
            weights: (refits, patients).
            as_they_are: Take a missing covariate as missing, as in the trial, and not as unknown.
        """
        arm = np.zeros(given.height, np.int64)
        frame, added, _ = self._covariates(given, arm, rng, as_they_are=as_they_are)
        coefficients, baselines = _last_layer(refits)
        indexes, encoding = self._indexes(frame, added, coefficients), self.encoding
        shares = tensor(weights / weights.sum(1, keepdims=True), CPU)
        if encoding.outcome:
            centre, spread = encoding.outcome_scale()
            if self.design.flags:
                centre, indexes = 0, (indexes + baselines.diff(dim=2)).sigmoid()
            return np.asarray(indexes @ shares[..., None], np.float64) * spread + centre
        clock = encoding.clocks[0]
        passed = (clock.reading(grid) - np.arange(clock.bins)[:, None]).clip(0, 1)
        cumulative = baselines.exp() @ tensor(passed, CPU)
        return np.array(
            [
                share @ (-index.exp()[..., None] * own[:, None]).exp_()
                for share, index, own in zip(shares, indexes, cumulative, strict=True)
            ],
            np.float64,
        )

    def _indexes(self, frame: pl.DataFrame, added: Tensor, coefficients: Tensor) -> Tensor:
        """The outcome's index, as (models, arms, rows)."""
        terms = torch.from_numpy(self.encoding.terms.matrix(self.columns, frame).T)
        cell = self.encoding.cell_scale * added[0, :, 0]
        return coefficients[..., 1:] @ terms + coefficients[..., :1] + cell

    def _covariates(
        self,
        given: pl.DataFrame,
        arm: Array,
        rng: np.random.Generator,
        *,
        as_they_are: bool = False,
    ) -> tuple[pl.DataFrame, Tensor, Tensor]:
        """The covariates, what the outcome's cell adds, and the last node's index."""
        covariates = self.encoding.covariates
        fixed = np.full((len(covariates), len(arm)), -1)
        for row, bins in zip(fixed, covariates, strict=True):
            if bins.column.name in given.columns:
                codes = bins.encode(given[bins.column.name])
                row[:] = np.where(as_they_are or codes < bins.known, codes, -1)
        codes = fixed.copy()
        # A value that is drawn before a given one has to be weighted by how well it explains it.
        (open_rows,) = np.nonzero(((fixed[:-1] < 0) & (fixed[1:] >= 0)).any(0))
        for start in range(0, len(open_rows), BLOCK // PARTICLES):
            rows = open_rows[start : start + BLOCK // PARTICLES]
            tried = fixed[:, rows].repeat(PARTICLES, 1)
            fit = self._walk(tried, np.zeros(tried.shape[1], np.int64), rng)[0].numpy()
            best = (fit + rng.gumbel(size=fit.shape)).reshape(-1, PARTICLES).argmax(1)
            codes[:, rows] = tried[:, np.arange(len(rows)) * PARTICLES + best]
        blocks = [slice(start, start + BLOCK) for start in range(0, len(arm), BLOCK)]
        walked = [self._walk(codes[:, block], arm[block], rng)[1:] for block in blocks]
        added, last = (torch.cat(parts, 1) for parts in zip(*walked, strict=True))

        columns = []
        for bins, own, known in zip(covariates, codes, fixed >= 0, strict=True):
            column = bins.decode(own, rng)
            if bins.edges and known.any():
                exact = given[column.name]
                dtype = column.dtype if exact.dtype.is_integer() else pl.Float64()
                column = exact.cast(dtype).zip_with(pl.Series(known), column.cast(dtype))
            columns.append(column)
        return pl.DataFrame(columns), added, last

    def _walk(
        self, codes: Array, arm: Array, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Draws the codes that are -1, in place. First comes the log likelihood of the others."""
        arms, fit, indexes = torch.from_numpy(arm)[None], torch.zeros(1, len(arm)), []
        weigh = ((codes[:-1] < 0) & (codes[1:] >= 0)).any()

        def choose(node: int, index: Tensor) -> Tensor:
            indexes.append(index)
            if node >= len(codes):
                return index
            family, baseline = self.cascade.families[node], self.cascade.paths[node].baseline
            own = torch.from_numpy(codes[node])[None]
            given = own >= 0
            if not given.all():
                drawn = draw(family.chances(index, baseline, arms), _uniform(rng, len(arm)))
                own.copy_(torch.where(given, own, drawn))
            if weigh and given.any():
                fit.add_(given * family.log_likelihood(index, baseline, arms, Observed(*[own] * 3)))
            return family.features[own]

        added = self.cascade.walk(arms, choose, self.unused)
        return fit[0], added[len(codes)], indexes[-1]


def _uniform(rng: np.random.Generator, rows: int) -> Tensor:
    return torch.from_numpy(1 - rng.random((1, rows), np.float32))


def _last_layer(model: Model) -> tuple[Tensor, Tensor]:
    coefficients, baseline = (model.tensors[f"outcome.{k}"] for k in ("coefficients", "baseline"))
    return torch.tensor(coefficients), torch.tensor(baseline)
