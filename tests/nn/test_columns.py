import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from omoptwin.errors import InputError
from omoptwin.nn.columns import Categorical, Continuous, fit_columns
from omoptwin.nn.store import FORMAT_VERSION, Model


@given(st.lists(st.integers(-500, 500), min_size=20, max_size=150), st.sampled_from([1, 10]))
def test_values_survive_the_round_trip_and_stay_in_range(numbers, divisor):
    column = pl.Series("x", np.array(numbers) / divisor)
    transform = Continuous.fit(column)
    decoded = transform.decode(transform.encode(column)).to_numpy()
    # The extremes' scores are clipped, which moves them by a tenth of a knot's interval at most.
    assert np.abs(decoded - column.to_numpy()).max() <= 0.1 * np.ptp(numbers) / divisor + 1e-9
    inner = (column > column.min()) & (column < column.max())
    assert np.allclose(decoded[inner], column.filter(inner))
    assert transform.decode(np.array([-9, 9])).to_list() == [column.min(), column.max()]


def test_a_point_mass_keeps_its_share():
    rng = np.random.default_rng(0)
    column = pl.Series(
        "dose", np.where(rng.random(5000) < 0.4, 0, rng.lognormal(3, 1, 5000).round())
    )
    drawn = Continuous.fit(column).decode(rng.normal(size=50_000))
    assert (drawn == 0).mean() == pytest.approx(0.4, abs=0.02)


def test_categories_match_in_any_spelling_and_new_ones_are_unknown():
    transform = Categorical.fit(pl.Series("arm", ["Placebo", "Drug", "PLACEBO"]))
    assert transform.encode(pl.Series(["drug", "placebo", "Other", None])).tolist() == [0, 1, 2, 2]
    assert Categorical.fit(pl.Series("x", [0, 1])).encode(pl.Series([1.0, 0.0])).tolist() == [1, 0]


def test_a_number_column_with_stray_text_is_refused():
    frame = pl.DataFrame({"gfr": [*map(str, range(50)), ">60"]})
    with pytest.raises(InputError, match="'gfr' holds numbers and 1 cells of text"):
        fit_columns(frame, {})


def test_the_store_refuses_a_later_format_and_a_damaged_file(tmp_path):
    Model("labs", {"width": 2}, {"w": np.arange(6.0).reshape(2, 3).T}).save(tmp_path / "model")
    assert Model.load(tmp_path / "model").tensors["w"].tolist() == [[0, 3], [1, 4], [2, 5]]
    (tmp_path / "model/model.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        Model.load(tmp_path / "model")
    (tmp_path / "model/model.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match="Upgrade"):
        Model.load(tmp_path / "model")
