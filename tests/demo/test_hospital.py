import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import ks_2samp, skew

from omoptwin.demo import concepts, hospital, truth
from omoptwin.demo.hospital import hospital_chunks, write_hospital
from omoptwin.demo.schema import SCHEMAS
from omoptwin.demo.vocabulary import vocabulary_tables

VISIT = "visit_occurrence_id"


@pytest.fixture(scope="module")
def tables():
    return next(hospital_chunks(20_000, seed=1)) | vocabulary_tables()


@pytest.fixture(scope="module")
def daily(tables):
    """The first ten daily means of each stay that has ten."""
    glucose = tables["measurement"].filter(measurement_concept_id=3004501, unit_concept_id=8840)
    return (
        glucose.drop_nulls([VISIT, "value_as_number"])
        .filter(pl.col("value_as_number") < 600)
        .group_by(VISIT, day="measurement_date")
        .agg(value=pl.mean("value_as_number"))
        .sort(VISIT, "day")
        .filter(pl.len().over(VISIT) >= 10, pl.int_range(pl.len()).over(VISIT) < 10)
    )


def taking(tables, daily, ingredient):
    """By stay and day, whether the ingredient has been started."""
    below = tables["concept_ancestor"].filter(ancestor_concept_id=concepts.INGREDIENTS[ingredient])
    started = (
        tables["drug_exposure"]
        .join(below, left_on="drug_concept_id", right_on="descendant_concept_id")
        .group_by(VISIT)
        .agg(since=pl.min("drug_exposure_start_date"))
    )
    days = daily.join(started, on=VISIT, how="left", maintain_order="left")
    return (days["day"] >= days["since"]).fill_null(False).to_numpy().reshape(-1, 10)


def test_glucose_is_plentiful_skewed_and_autocorrelated(daily):
    series = daily["value"].to_numpy().reshape(-1, 10)
    days = daily["day"].to_physical().to_numpy().reshape(-1, 10)
    assert len(series) >= 8000
    assert 0.3 < (np.ptp(days, axis=1) == 9).mean() < 0.8
    assert skew(series.ravel()) > 0.5
    correlation = np.corrcoef(series.T)[5]
    assert correlation[6] > correlation[9] + 0.03 > 0.5


def test_the_planted_drugs_lead_a_ks_ranking(tables, daily):
    series = daily["value"].to_numpy().reshape(-1, 10)
    low, high = np.percentile(series, [1, 99])
    kept = ((series >= low) & (series <= high)).all(axis=1)
    means, statistics = series[kept].mean(axis=1), {}
    for name in set(concepts.INGREDIENTS) - set(truth.HEART_FAILURE_DRUGS):
        exposed = taking(tables, daily, name)[kept].any(axis=1)
        statistics[name] = ks_2samp(means[exposed], means[~exposed], method="asymp").statistic
        if drug := truth.GLUCOSE_DRUGS.get(name):
            difference = means[exposed].mean() - means[~exposed].mean()
            assert 0.08 <= exposed.mean() <= 0.25
            assert abs(difference) >= 12
            assert (difference * drug.shift < 0) == (drug.indication == "diabetes")
    assert set(sorted(statistics, key=statistics.get)[-6:]) == set(truth.GLUCOSE_DRUGS)


def test_the_change_within_patients_is_the_planted_shift(tables, daily):
    """Least squares, with an effect of each stay and of each day taken out."""

    def centred(values):
        values = values - values.mean(axis=1, keepdims=True)
        return (values - values.mean(axis=0)).ravel()

    drugs = np.column_stack([centred(taking(tables, daily, name)) for name in truth.GLUCOSE_DRUGS])
    shifts = np.linalg.lstsq(drugs, centred(daily["value"].to_numpy().reshape(-1, 10)))[0]
    assert shifts == pytest.approx([drug.shift for drug in truth.GLUCOSE_DRUGS.values()], abs=4)


def test_the_dirt_is_there(tables):
    glucose = tables["measurement"].filter(measurement_concept_id=3004501)
    units = glucose.group_by("unit_concept_id").agg(
        pl.median("value_as_number"), pl.max("range_high")
    )
    median = {unit: (value, limit) for unit, value, limit in units.rows()}
    assert set(median) == {8840, 8753, None}
    assert median[8753] == pytest.approx(np.array(median[8840]) / truth.MG_DL_PER_MMOL_L, rel=0.03)
    assert glucose["value_as_number"].max() > 1500
    assert glucose[VISIT].has_nulls()
    assert tables["drug_exposure"]["drug_exposure_end_date"].has_nulls()
    assert 0 in tables["drug_exposure"]["drug_concept_id"]
    assert tables["person"]["person_id"].min() < 0 < 2**53 < tables["person"]["person_id"].max()


def test_records_are_observed_and_name_known_concepts(tables):
    periods = tables["observation_period"]
    for name in (
        "visit_occurrence",
        "condition_occurrence",
        "drug_exposure",
        "measurement",
        "death",
    ):
        table = tables[name]
        date = pl.col(next(column for column in table.columns if column.endswith("_date")))
        within = date.is_between("observation_period_start_date", "observation_period_end_date")
        assert table.join(periods, on="person_id").filter(within).height == table.height
        for column in table.select("^.*_concept_id$"):
            assert set(column.drop_nulls().unique()) <= set(tables["concept"]["concept_id"])
    lives = tables["death"].join(periods, on="person_id")
    assert (lives["death_date"] == lives["observation_period_end_date"]).all()


def test_the_hierarchy_leaks_combination_classes_as_the_real_one_does(tables):
    plain = concepts.PRODUCTS["metformin low dose"]
    above = tables["concept_ancestor"].filter(descendant_concept_id=plain)["ancestor_concept_id"]
    classes = tables["concept"].filter(
        pl.col("concept_id").is_in(above.implode()), concept_class_id="ATC 5th"
    )
    assert sorted(classes["concept_code"]) == ["W01BA01", "W01BB01"]


def test_the_database_holds_every_chunk_with_unique_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(hospital, "CHUNK_PEOPLE", 100)
    path = tmp_path / "new folder" / "cdm.duckdb"
    write_hospital(path, 100, seed=2)
    write_hospital(path, 201, seed=1)
    assert list(path.parent.iterdir()) == [path]
    chunks = list(hospital_chunks(201, seed=1))
    with duckdb.connect(path, read_only=True) as database:
        assert {name for (name,) in database.sql("SHOW TABLES").fetchall()} == set(SCHEMAS)
        for name in chunks[0]:
            stored = database.table(name).pl()
            assert_frame_equal(stored, pl.concat(chunk[name] for chunk in chunks))
            assert stored.schema == SCHEMAS[name]
            assert stored.to_series().is_unique().all()
    assert not next(hospital_chunks(100, seed=2))["person"].equals(chunks[0]["person"])
