"""Sets a generator's last affine map by the method of moments.

Neither loss aims at means and covariances in the lab's own unit, which users compare first.
"""

from collections.abc import Sequence

import numpy as np
import torch

from omoptwin.metrics.fidelity import Array, matrix_power
from omoptwin.studies.labs.fit import Cohort, padded
from omoptwin.studies.labs.network import Generator
from omoptwin.studies.labs.scale import Scale

ROUNDS = 6
SERIES_PER_VALUE = 10
"""With fewer series than this many times their length, a sample covariance is mostly noise."""


def _transport(source: Array, target: Array) -> Array:
    """The linear map that turns one covariance into another and moves points least."""
    root, inverse = matrix_power(source, 0.5), matrix_power(source, -0.5)
    return np.asarray(inverse @ matrix_power(root @ target @ root, 0.5) @ inverse)


def _regression(conditions: Array) -> Array:
    """The matrix that gives least-squares slopes; a condition that never varies gets none."""
    centred = conditions.astype(np.float64) - conditions.mean(0, dtype=np.float64)
    return np.asarray(np.linalg.pinv(centred.T @ centred, rtol=1e-8, hermitian=True) @ centred.T)


def calibrate(
    generator: Generator, cohorts: Sequence[Cohort], scale: Scale, draws: int, rng: torch.Generator
) -> None:
    """Matches each value's mean, the covariances, and each condition's slope on the series mean."""
    width = generator.shift.shape[1] - 1
    real = [padded(cohort.conditions, width) for cohort in cohorts]
    # Every cohort's conditions in turn, in an order that leaves an incomplete last turn unbiased.
    order = np.random.default_rng(rng.initial_seed())
    given = torch.stack([c[np.resize(order.permutation(len(c)), draws)] for c in real])
    residuals = generator.residuals(given.to(rng.device), rng).cpu()
    for member, cohort in enumerate(cohorts):
        conditions, values = given[member], cohort.values
        slopes = _regression(real[member].numpy()) @ values.mean(1)
        regression = _regression(conditions.numpy())
        colour, shift = generator.colour[member].cpu(), generator.shift[member].cpu()
        for _ in range(ROUNDS):
            scores = residuals[member] @ colour + shift[:1] + conditions @ shift[1:]
            fake = scale.decode(scores)
            gain = fake.std() / float(scores.std())
            change = (slopes - regression @ fake.mean(1)) / gain
            level = (values.mean(0) - fake.mean(0)) / gain - conditions.mean(0).numpy() @ change
            if len(values) >= SERIES_PER_VALUE * generator.length:
                recoloured = colour.numpy() @ _transport(np.cov(fake.T), np.cov(values.T))
                level -= residuals[member].mean(0).numpy() @ (recoloured - colour.numpy())
                colour = torch.tensor(recoloured).float()
            shift = shift + torch.tensor(np.vstack([level, change[:, None] + 0 * level])).float()
        generator.colour[member], generator.shift[member] = colour, shift
