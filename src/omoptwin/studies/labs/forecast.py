"""The paper's forecasting task: a series' last value, from the earlier ones and the conditions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from omoptwin.arrays import Array
from omoptwin.nn.optim import Adam
from omoptwin.nn.stack import MLP, Batches, Best
from omoptwin.nn.training import generator, progress

BATCH, CHECKPOINTS, WIDTH = 128, 10, 32
VALIDATION_SHARE, MOST_VALIDATION = 0.15, 2000


class Task(NamedTuple):
    inputs: Array
    target: Array

    @classmethod
    def of(cls, values: Array, conditions: Array) -> "Task":
        return cls(np.hstack([values[:, :-1], conditions]), values[:, -1])

    def rows(self, rows: Array) -> "Task":
        return Task(self.inputs[rows], self.target[rows])


def linear_errors(training: Task, test: Task) -> Array:
    """The errors on `test` of a least-squares fit."""
    centre, level = training.inputs.mean(0), training.target.mean()
    slopes = np.linalg.lstsq(training.inputs - centre, training.target - level)[0]
    return np.asarray((test.inputs - centre) @ slopes + level - test.target)


def held_back(rows: int, seed: int) -> tuple[Array, Array]:
    """Row numbers to fit on, and a few others to stop early on."""
    order = np.random.default_rng(seed).permutation(rows)
    cut = min(max(int(VALIDATION_SHARE * rows), 1), MOST_VALIDATION)
    return order[cut:], order[:cut]


def mlp_errors(
    pool: Task, members: Sequence[tuple[Array, Array]], test: Task, steps: int, seed: int
) -> Array:
    """The errors on `test`, as (members, series), of a stack of MLPs.

    Each member fits on its first rows of `pool`, and stops early on its second.
    """
    rng = generator(seed)
    centre, spread = pool.inputs.mean(0), pool.inputs.std(0)
    spread[np.isin(pool.inputs, (0, 1)).all(0) | (spread == 0)] = 1
    level, unit = pool.target.mean(), pool.target.std()
    x, x_test = (torch.tensor((t.inputs - centre) / spread).float() for t in (pool, test))
    y = torch.tensor((pool.target - level) / unit).float()
    fitting, stopping = (Batches([torch.tensor(m[i]) for m in members], rng) for i in (0, 1))
    network = MLP(len(members), [x.shape[1], WIDTH, WIDTH, 1], rng)
    optimiser = Adam(network.parameters(), 5e-3, decay=0.3, average=0.98)
    best = Best(optimiser.flat)

    def squares(rows: torch.Tensor) -> torch.Tensor:
        return (network.forward(x[rows])[..., 0] - y[rows]).square()

    for _ in progress("Forecasters", CHECKPOINTS):
        for _ in range(steps // CHECKPOINTS):
            optimiser.step(squares(fitting.draw(BATCH)).mean(1))
        with torch.no_grad(), optimiser.averaged():
            best.offer(stopping.mean(squares(stopping.rows)))
    best.restore()
    with torch.no_grad():
        parts = [network(part.expand(len(members), -1, -1)) for part in x_test.split(2048)]
    return np.asarray(torch.cat(parts, 1)[..., 0].numpy() * unit + level - test.target)


def pooled(tasks: Sequence[Task]) -> tuple[Task, list[Array]]:
    """One task of them all, and the rows of each in it."""
    ends = np.cumsum([len(task.target) for task in tasks])
    whole = Task(*(np.concatenate(parts) for parts in zip(*tasks, strict=True)))
    return whole, np.split(np.arange(ends[-1]), ends[:-1])


def trained_on_each(
    tasks: Sequence[Task], test: Task, steps: int, repeats: int, seed: int
) -> Array:
    """The errors, as (tasks, repeats, series), of MLPs trained on each of `tasks`."""
    whole, rows = pooled(tasks)
    members = [
        (own[fit], own[stop])
        for own in rows
        for fit, stop in (held_back(len(own), seed + repeat) for repeat in range(repeats))
    ]
    return mlp_errors(whole, members, test, steps, seed).reshape(len(tasks), repeats, -1)
