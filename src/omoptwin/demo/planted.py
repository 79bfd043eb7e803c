"""Small tables of one row per patient, each with a planted truth, for tests and benchmarks."""

import numpy as np
import polars as pl

from omoptwin.demo.truth import logistic


def confounded_stays(count: int, seed: int, *, binary: bool = True) -> pl.DataFrame:
    """Features `x0` to `x5`, two treatments that go to the sickest, and `outcome`.

    `active` helps more the higher `x3` is, and `inert` does nothing. `severity` and `effect`
    (of `active`, for each patient) are the truth, and no features.
    """
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, 6))
    severity = 0.7 * x[:, 0] + 0.5 * x[:, 1] + 0.6 * (np.abs(x[:, 2]) - 0.8)
    active = rng.random(count) < logistic(0.6 * severity + 0.3 * x[:, 3])
    inert = rng.random(count) < logistic(severity - 0.5)
    off = 1.2 * severity + 0.4 * x[:, 4] - 0.3
    on = off - 0.8 - 0.6 * x[:, 3]
    if binary:
        off, on = logistic(off), logistic(on)
    expected = np.where(active, on, off)
    outcome = rng.random(count) < expected if binary else expected + rng.standard_normal(count)
    columns = {"active": active, "inert": inert, "outcome": outcome, "severity": severity}
    features = {f"x{index}": values for index, values in enumerate(x.T)}
    return pl.DataFrame({"id": np.arange(count), **features, **columns, "effect": on - off})


def clustered_charts(
    count: int, seed: int, *, clusters: int = 24, features: int = 24, classes: int = 2
) -> pl.DataFrame:
    """Features `x0`, `x1`, ... and `truth`: the class of the patient's cluster, of which there are
    many to a class. Unlabelled patients show where the clusters lie."""
    rng = np.random.default_rng(seed)
    centres, cluster = rng.standard_normal((clusters, features)), rng.integers(0, clusters, count)
    x = centres[cluster] + rng.standard_normal((count, features))
    columns = {f"x{index}": values.round(2) for index, values in enumerate(x.T)}
    return pl.DataFrame({"id": np.arange(count), **columns, "truth": cluster % classes})
