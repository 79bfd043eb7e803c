"""From a generator's output to rows of the user's columns."""

import numpy as np
import polars as pl
import torch
from scipy.special import ndtri

from omoptwin.arrays import Array, Tensors
from omoptwin.learners.encoding import Encoding
from omoptwin.nn.columns import KNOTS, Categorical, Continuous
from omoptwin.nn.stack import restore, weights
from omoptwin.nn.training import generator
from omoptwin.studies.labels.fitting import Ground
from omoptwin.studies.labels.generator import Generator, Layout, PaperGenerator
from omoptwin.studies.labels.space import Space, layout_of

GRID = Continuous.GRID


def _quantiles(matrix: Array, layout: Layout) -> Array:
    """(inputs, KNOTS): of each number, where it is not missing."""
    quantiles = np.zeros((matrix.shape[1], KNOTS))
    for index in np.flatnonzero(layout.groups[: matrix.shape[1]].sum(1) == 0):
        flag = layout.missing[index]
        recorded = matrix[(matrix[:, flag] < 0.5) | (flag < 0), index]
        quantiles[index] = np.quantile(recorded, GRID) if len(recorded) else GRID
    return quantiles


def decode(encoding: Encoding, matrix: Array, quantiles: Array) -> pl.DataFrame:
    """A number's rank among `quantiles` picks the real value of that rank."""
    columns, start = [], 0
    for feature in encoding.features:
        part = matrix[:, start : start + feature.width]
        if isinstance(feature.column, Categorical):
            lone = np.where(part[:, 0] > 0.5, feature.codes[0], 1 - feature.codes[0])
            columns.append(feature.column.decode(lone if feature.width == 1 else part.argmax(1)))
        else:
            scores = ndtri(np.interp(part[:, 0], quantiles[start], GRID))
            scores[(part[:, 1:] > 0.5).any(1)] = np.nan
            columns.append(feature.column.decode(scores))
        start += feature.width
    return pl.DataFrame(columns)


def finish(trained: Tensors, ground: Ground, seed: int) -> Tensors:
    """Our generator as it is stored: each column on its own has the real rows' distribution."""
    rng, real = generator(seed), ground.inputs[ground.unlabelled]
    network = Generator(1, ground.layout, rng)
    restore(network, trained)
    network.fit_noise(torch.tensor(real), rng)
    network.match_frequencies(torch.tensor(real.mean(0, dtype=np.float64)).float(), rng)
    with torch.no_grad():
        drawn = network(20_000, rng)[0, :, : ground.features].numpy()
    return weights(network) | {"quantiles": _quantiles(drawn, ground.layout)}


def generate(
    stored: Tensors, encoding: Encoding, count: int, rng: torch.Generator
) -> tuple[pl.DataFrame, Array]:
    """Rows, and the embedding that was generated with each."""
    network = Generator(1, layout_of(encoding, stored["log_spread"].shape[2]), rng)
    restore(network, stored)
    with torch.no_grad():
        matrix = network(count, rng)[0].numpy()
    return decode(encoding, matrix, stored["quantiles"]), matrix[:, encoding.width :]


def paper_rows(
    trained: Tensors, space: Space, ground: Ground, encoding: Encoding, count: int, seed: int
) -> pl.DataFrame:
    rng = generator(seed)
    network = PaperGenerator(1, ground.inputs.shape[1], trained["first.bias"].shape[2], rng)
    restore(network, trained)
    with torch.no_grad():
        scaled = network(count, rng)[0, :, : ground.features].numpy()
    low, width = space.extent
    return decode(encoding, low + (scaled + 1) / 2 * width, _quantiles(space.x, ground.layout))
