import numpy as np
import polars as pl
import pytest
from one_row_each import Steps

from omoptwin.config.labels import Labels
from omoptwin.demo.planted import clustered_charts


@pytest.fixture(scope="session")
def study():
    def make(rows, effort="quick", compare=False, **settings):
        roles = {"id": "id", "features": "x*", "label": "label"} | settings
        return Steps(
            Labels(kind="labels", data="rows.csv", **roles), rows, effort=effort, compare=compare
        )

    return make


@pytest.fixture(scope="session")
def charts():
    """Three classes, a category, a flag and a skewed column with gaps. A twelfth is labelled."""
    rows = clustered_charts(6000, 5, clusters=18, features=12, classes=3)
    rng = np.random.default_rng(0)
    names = pl.col("truth").replace_strict({0: "none", 1: "mild", 2: "<severe>"})
    return rows.with_columns(
        truth=names,
        label=pl.when(pl.col("id") % 12 == 0).then(names),
        x_ward=pl.col("x0").add(rng.normal(size=6000)).sign().replace_strict({1: "a", -1: "b"})
        + pl.col("x1").gt(0).cast(pl.String),
        x_flag=pl.col("x2") + rng.normal(size=6000) > 2,
        x_lab=pl.when(pl.Series(rng.random(6000) > 0.2)).then(pl.col("x3").exp().round(1)),
    )


@pytest.fixture(scope="session")
def sound(study, charts):
    return study(charts[:3000], "standard").train()
