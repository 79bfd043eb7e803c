"""Models as each released format stored them. They must open, and give what they gave then.

Each folder of `models/VERSION` holds a study of the demo hospital, the call that was made with it,
and what came back. Never rewrite one: a new format gets a new folder.
"""

import json
from pathlib import Path

import polars as pl
import pytest

import omoptwin

STORED = sorted(Path(__file__).parent.glob("models/*/*"))


def numbers(frame):
    lists = [name for name, dtype in frame.schema.items() if dtype == pl.List(pl.Float64)]
    return frame.with_columns(pl.col(lists).list.mean()).select(pl.col(pl.Float64, pl.Int64))


def test_every_kind_has_a_model_of_format_1():
    kinds = {folder.name for folder in STORED if folder.parent.name == "1"}
    assert kinds == {"labs", "trials", "journeys", "treatments", "labels"}


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: f"{folder.parent.name}-{folder.name}")
def test_a_stored_model_gives_what_it_gave(folder):
    twin, expected = omoptwin.load(folder), pl.read_parquet(folder / "expected.parquet")
    if (folder / "input.parquet").exists():
        found = twin.predict(pl.read_parquet(folder / "input.parquet"))
        assert numbers(found).to_numpy() == pytest.approx(
            numbers(expected).to_numpy(), abs=1e-3, nan_ok=True
        )
    else:
        # Random numbers may differ between releases of torch, so draws agree only on average.
        found = twin.simulate(**json.loads((folder / "call.json").read_text()))
        for now, then in zip(numbers(found), numbers(expected), strict=True):
            assert now.mean() == pytest.approx(then.mean(), abs=0.2 * then.std())
    assert found.schema == expected.schema and numbers(found).width
