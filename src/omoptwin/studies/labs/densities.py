"""Where the values lie: histograms, bands over time, ranges, and maps by mean and SD."""

import numpy as np
from numpy.typing import ArrayLike

from omoptwin.arrays import Array
from omoptwin.metrics.bins import bin_of, centres, round_edges
from omoptwin.metrics.headcounts import headcounts
from omoptwin.report.findings import Findings
from omoptwin.studies.labs.coverage import Grid
from omoptwin.studies.labs.realism import Samples
from omoptwin.studies.labs.samples import Sample

BINS = 40


def _shares(cells: Array, sample: Sample, size: int) -> tuple[Array, Array]:
    shares = np.bincount(cells.ravel(), minlength=size) / max(cells.size, 1)
    return shares, headcounts(cells, sample.people, size)


def _map(findings: Findings, metric: str, model: str, sample: Sample, grid: Grid, of: str) -> None:
    shares, people = _shares(grid.tiles(sample.values), sample, grid.size)
    means, sds = (axis.ravel() for axis in np.meshgrid(centres(grid.means), centres(grid.sds)))
    where: dict[str, ArrayLike] = {"x": means, "item": sds.astype(str), "subset": of}
    findings.add(metric, model, shares, people=people, partition=f"map {of}", **where)


def describe(findings: Findings, samples: Samples, names: list[str], bounds: Array) -> None:
    """`names` are the drugs, which are the first conditions; `bounds` are the percentile bounds."""
    edges, grid = round_edges(samples["real"].values, BINS), Grid.fit(samples["real"].values)
    coarse = Grid.fit(samples["real"].values, tiles=10)
    for model, sample in samples.items():
        values = sample.values
        shares, people = _shares(bin_of(values, edges), sample, len(edges) - 1)
        findings.add("density", model, shares, x=centres(edges), people=people, partition="values")
        mean, sd, steps = values.mean(0), values.std(0), np.arange(values.shape[1]) + 1
        band = {"low": mean - sd, "high": mean + sd}
        findings.add("trajectory", model, mean, x=steps, people=sample.headcount, **band)
        outside = ((values < bounds[0]) | (values > bounds[1])).any(1)
        findings.add("out_of_range", model, outside.mean())
        _map(findings, "map", model, sample, grid, "")
        for index, name in enumerate(names if model in ("real", "default") else ()):
            _map(
                findings,
                "drug_map",
                model,
                sample.rows(sample.conditions[:, index] > 0),
                coarse,
                name,
            )


def clinical_rates(findings: Findings, samples: Samples, low: float, high: float) -> None:
    for model, sample in samples.items():
        bands = (sample.values >= low).astype(int) + (sample.values > high)
        shares, people = _shares(bands, sample, 3)
        items = [f"Below {low:g}", f"From {low:g} to {high:g}", f"Above {high:g}"]
        findings.add("clinical_range", model, shares, item=items, people=people, partition="values")
