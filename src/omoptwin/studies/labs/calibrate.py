"""Sets a generator's last map by the method of moments.

Neither loss aims at means and covariances in the lab's own unit, which users compare first.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from omoptwin.metrics.fidelity import Array, in_turn, matrix_power
from omoptwin.studies.labs.fit import Cohort, padded
from omoptwin.studies.labs.network import PATTERNS, Generator, Output
from omoptwin.studies.labs.scale import Scale

ROUNDS = 6
SERIES_PER_VALUE = 10
"""With fewer series than this many times their length, a sample covariance is mostly noise."""
FREQUENT = 100
"""A combination of conditions with this many series gets a level of its own."""
SHRINKAGE = 20
"""A condition's slope is corrected as if this many further series showed no need for it."""


def _transport(source: Array, target: Array) -> Array:
    """The linear map that turns one covariance into another and moves points least."""
    root, inverse = matrix_power(source, 0.5), matrix_power(source, -0.5)
    return np.asarray(inverse @ matrix_power(root @ target @ root, 0.5) @ inverse)


def _within(values: Array, design: Array) -> Array:
    """The covariance that is left after regressing on a centred design."""
    inverse = np.linalg.pinv(design.T @ design, rtol=1e-9, hermitian=True)
    centred, fitted = values - values.mean(0), np.linalg.matrix_rank(inverse)
    moments = design.T @ centred
    squares = centred.T @ centred - moments.T @ inverse @ moments
    return np.asarray(squares / (len(values) - 1 - fitted))


def _frequent(conditions: Array) -> Tensor:
    signs = (2 * conditions - 1) * np.isin(conditions, (0, 1)).all(0)
    patterns, counts = np.unique(signs, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:PATTERNS]
    return torch.tensor(patterns[order[counts[order] >= FREQUENT]])


def _match(
    output: Output, values: Array, real: Tensor, given: Tensor, residuals: Tensor, scale: Scale
) -> None:
    """Calibrates one model. `real` are the conditions of `values`, and `given` of `residuals`."""
    patterns = _frequent(real[0].numpy())
    output.patterns[0, : len(patterns)] = patterns
    own, drawn = (output.design(c)[0].double().numpy() for c in (real, given))
    centre, width = own.mean(0), real.shape[2]
    own, drawn = own - centre, drawn - drawn.mean(0)
    penalty = np.diag([SHRINKAGE] * width + [1e-3] * PATTERNS) / len(own)
    inverse = np.linalg.inv(own.T @ own / len(own) + penalty)
    target, corrected = own.T @ values.mean(1) / len(own), np.zeros(len(centre))
    for _ in range(ROUNDS):
        scores = output(residuals, given)[0]
        fake = scale.decode(scores)
        gain = fake.std() / float(scores.std())
        gap = (target - drawn.T @ fake.mean(1) / len(drawn)) / gain
        change = inverse @ (gap - penalty @ corrected)
        corrected += change
        level = (values.mean(0) - fake.mean(0)) / gain - centre @ change
        if len(values) >= SERIES_PER_VALUE * values.shape[1] + len(centre):
            colour = output.colour[0].numpy()
            recoloured = colour @ _transport(_within(fake, drawn), _within(values, own))
            level -= residuals[0].mean(0).numpy() @ (recoloured - colour)
            output.colour[0] = torch.tensor(recoloured)
        output.slopes[0, :, 0] += torch.tensor(change)
        output.level[0, 0] += torch.tensor(level)


def calibrate(
    generator: Generator, cohorts: Sequence[Cohort], scale: Scale, draws: int, rng: torch.Generator
) -> None:
    """Matches each value's mean, the covariances, and the mean by condition and combination."""
    stack = generator.output
    real = [padded(cohort.conditions, stack.patterns.shape[2]) for cohort in cohorts]
    given = torch.stack([own[in_turn(len(own), draws, rng.initial_seed())] for own in real])
    residuals = generator.residuals(given.to(rng.device), rng).cpu()
    for member, cohort in enumerate(cohorts):
        one = slice(member, member + 1)
        output = Output(1, generator.length, given.shape[2], torch.device("cpu"))
        output.load_state_dict({name: value[one] for name, value in stack.state_dict().items()})
        _match(output, cohort.values, real[member][None], given[one], residuals[one], scale)
        for name, value in output.state_dict().items():
            stack.get_buffer(name)[one] = value
