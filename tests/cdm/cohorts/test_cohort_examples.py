"""The manual's examples on the demo hospital, whose truths they must find; and public sites."""

import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
import yaml

from omoptwin.config.source import Source
from omoptwin.demo import concepts, truth
from omoptwin.demo.hospital import write_hospital
from omoptwin.errors import InputError

MANUAL = (Path(__file__).parents[3] / "docs" / "cohorts.md").read_text()
BLOCKS = re.findall(r"```yaml\n(cohorts:.*?)```", MANUAL, re.DOTALL)
EXAMPLES = {
    name: cohort
    for block in BLOCKS
    for name, cohort in yaml.load(block, yaml.BaseLoader)["cohorts"].items()
}


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("demo") / "hospital.duckdb"
    write_hospital(path, 20_000, seed=1)
    return path


@pytest.fixture
def on_demo(build_from, database):
    return lambda cohort: build_from(Source(url=f"duckdb:///{database}"), cohort).rows


def assert_calibrated(happened, risk):
    """Within 3.5 standard errors, among those at low risk and at high."""
    for part in (risk < np.median(risk), risk >= np.median(risk)):
        error = np.sqrt((risk * (1 - risk))[part].sum())
        assert abs(happened[part].sum() - risk[part].sum()) < 3.5 * error


def test_the_trial_papers_cohort_matches_a_query(on_demo, database):
    assert len(BLOCKS[0].splitlines()) < 40
    rows = on_demo(EXAMPLES["hypertension"])
    with duckdb.connect(database, read_only=True) as db:
        expected = db.sql("""
            SELECT person_id, day, (SELECT max(value_as_number) FROM measurement m
                WHERE m.person_id = p.person_id AND measurement_concept_id = 3038553)
            FROM (SELECT person_id, min(condition_start_date) AS day FROM condition_occurrence
                WHERE condition_source_value LIKE 'I1%' GROUP BY ALL)
            JOIN person p USING (person_id) JOIN observation_period USING (person_id)
            WHERE day BETWEEN observation_period_start_date + 365 AND observation_period_end_date
                AND year(age(day, make_date(year_of_birth, month_of_birth, day_of_birth))) >= 40
                AND NOT EXISTS (FROM condition_occurrence c WHERE c.person_id = p.person_id
                    AND condition_source_value LIKE 'E11%' AND condition_start_date <= day)
            ORDER BY ALL""").fetchall()
    assert len(expected) > 5000
    assert rows.select("person_id", "index_date", "bmi").rows() == expected
    for column in ("black", "lvh", "prior_mi", "statin", "family_history"):
        assert 0.05 < rows[column].mean() < 0.6


def test_readmission_follows_the_planted_risk(on_demo):
    rows = on_demo(EXAMPLES["heart_failure"])
    assert 0 < rows["readmitted"].null_count() < 0.03 * rows.height
    known = {column.name: column.to_numpy() for column in rows.drop_nulls("readmitted")}
    severity = truth.severity(known["age"] + 0.5, known["nt_probnp"], known["sodium"])
    risk = truth.readmission_risk(
        severity, known["lvef"], known["sacubitril"], known["spironolactone"]
    )
    for drug in truth.HEART_FAILURE_DRUGS:
        for arm in (known[drug] == 0, known[drug] == 1):
            assert_calibrated(known["readmitted"][arm], risk[arm])
    crude = [known["readmitted"][known["digoxin"] == given].mean() for given in (0, 1)]
    assert crude[1] > crude[0] + 0.08


def test_drop_out_follows_the_planted_risk(on_demo):
    rows = on_demo(EXAMPLES["liver_clinic"])
    assert set(rows["ending"]) == {"completed", "dropout", "death", "censored"}
    assert EXAMPLES["liver_clinic"]["visits"]["complete_after"] == str(truth.CLINIC_VISITS)
    # Censoring and death hide the choice, but strike few among the first visits.
    is_last = pl.col("day") == pl.max("day").over("person_id")
    early = (
        rows.with_columns(left=is_last & (pl.col("ending") == "dropout"))
        .filter(pl.col("day") < 200, ~is_last | pl.col("left"))
        .drop_nulls(["bilirubin", "albumin"])
    )
    risk = truth.dropout_risk(early["bilirubin"].to_numpy(), early["albumin"].to_numpy())
    assert_calibrated(early["left"].to_numpy(), risk)


def test_prevalent_drugs_count_by_ingredient(on_demo):
    rows = on_demo(EXAMPLES["check_up"])
    metformin = rows[f"drug_{concepts.INGREDIENTS['metformin']}_metformin"]
    assert rows["diabetes"].filter(metformin == 1).mean() > 2 * rows["diabetes"].mean()
    assert 0.09 < rows["diabetes"].is_not_null().mean() < 0.11
    assert not any(column.startswith(("drug_0", "condition_0")) for column in rows.columns)


def test_a_code_of_another_domain_is_no_column_of_zeros(on_demo):
    features = {"family": {"condition": {"codes": {"Demo": "FAMILY-CVD"}}}}
    with pytest.raises(InputError, match=r"features\.family: .* Write 'observation:'"):
        on_demo(EXAMPLES["check_up"] | {"features": features})


def test_new_users_and_their_bleeds_match_the_sites_published_eras(build_from, public_data):
    site, celecoxib, bleeding = public_data / "omop/gibleed", 1118084, 192671
    bleed = {"condition": {"concept_ids": bleeding}, "window": [0, "any"], "time": "days"}
    cohort = {"entry": {"drug": {"concept_ids": celecoxib}}, "outcomes": {"bleed": bleed}}
    built = build_from(Source(path=site), cohort)
    users = pl.read_csv(site / "drug_era.csv.gz").filter(DRUG_CONCEPT_ID=celecoxib)
    bleeds = pl.read_csv(site / "condition_era.csv.gz").filter(CONDITION_CONCEPT_ID=bleeding)
    assert built.count("The person's first") == users["PERSON_ID"].n_unique() > 1000
    assert built.rows["bleed"].sum() == users.join(bleeds, on="PERSON_ID").height > 100


@pytest.mark.parametrize("site", ["mimic_iv_demo", "synthea27nj"])
def test_public_sites_without_a_hierarchy(build_from, public_data, site):
    cohort = {
        "entry": {"visit": {"concept_ids": [9201, 9203, 262, 8870, 581385]}},
        "occurrence": "every",
        "features": {"age": "age", "sex": "sex"},
        "prevalent": {"window": ["any", -1], "share": 0.1},
        "outcomes": {"died": {"death": True, "time": "days"}},
    }
    rows = build_from(Source(path=public_data / "omop" / site), cohort).rows
    assert rows["age"].is_between(0, 110).all()
    assert set(rows["sex"]) == {"Female", "Male"}
    assert rows.width > 10
    assert rows["days"].min() >= 1


def test_a_site_without_observation_periods_is_told_so(build_from, public_data):
    site = public_data / "omop/omop_lite_100"
    recorded = pl.read_csv(site / "CONDITION_OCCURRENCE.csv", separator="\t")
    entry = {"condition": {"concept_ids": recorded["condition_concept_id"].max()}}
    with pytest.raises(InputError, match="no table observation_period"):
        build_from(Source(path=site), {"entry": entry})
