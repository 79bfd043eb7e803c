import numpy as np
import polars as pl
import pytest
from scipy.stats import ks_2samp

from omoptwin.cdm.drugs import extract_drugs
from omoptwin.cdm.eras import build_eras
from omoptwin.cdm.labs import extract_lab
from omoptwin.cdm.long_table import series_from_table
from omoptwin.cdm.series import build_series, read_series
from omoptwin.config.base import Run
from omoptwin.config.labs import Drugs, Labs
from omoptwin.config.source import Source
from omoptwin.demo.concepts import INGREDIENTS
from omoptwin.demo.hospital import write_hospital
from omoptwin.demo.truth import GLUCOSE_DRUGS
from omoptwin.errors import InputError
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.table import read_table
from omoptwin.studies.labs.prepare import _ranking, prepare

DEMO = {
    "kind": "labs",
    "measurement": {"loinc": "2345-7"},
    "demographics": ["age", "sex"],
    "conditions": {"diabetes": {"icd10cm": "E11"}},
}
MIMIC = {
    "kind": "labs",
    "measurement": {"concept_ids": 3000483},
    "visit_concept_ids": "any",
    "length": 5,
}
TABLE = {
    "kind": "labs",
    "data": "x",
    "id": "id",
    "time": "time",
    "value": "value",
    "sampling": "each",
}


def series_of(source, settings, work):
    with open_cdm(source) as cdm:
        extract_drugs(cdm, source, work / "drugs")
        extract_lab(cdm, settings, work / "lab")
    build_eras(work / "drugs", source, 0, 1, work / "eras")
    build_series(work / "lab", [work / "eras"], settings, 0, 1, work / "series")
    return read_series([work / "series"])


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    work = tmp_path_factory.mktemp("prepare")
    write_hospital(work / "demo.duckdb", 8000, 1)
    return series_of(Source(url=f"duckdb:///{work}/demo.duckdb"), Labs(**DEMO), work)


@pytest.fixture(scope="module")
def prepared(tables):
    return prepare(Labs(**DEMO), tables, Run())


def test_the_planted_drugs_lead_the_ranking(prepared):
    ranking = prepared.published["drug_ranking"]
    assert set(ranking.head(len(GLUCOSE_DRUGS))["name"]) == set(GLUCOSE_DRUGS)
    assert set(ranking.filter("selected")["name"]) == set(GLUCOSE_DRUGS)
    assert prepared.training["scale"].select("unit", "decimals").rows() == [("mg/dL", 0)]


def test_the_ranking_can_be_recomputed_from_the_published_series(prepared):
    seen = prepared.published["series"].filter(pl.col("split") != "test")
    means = seen["values"].list.mean().to_numpy()
    for row in prepared.published["drug_ranking"].head(8).iter_rows(named=True):
        on = seen["drugs"].list.contains(row["concept_id"]).to_numpy()
        assert row["exposed"] == on.sum()
        assert row["ks_statistic"] == pytest.approx(
            ks_2samp(means[on], means[~on]).statistic, abs=1e-3
        )


def test_change_within_patients_has_the_true_sign_where_association_misleads(prepared):
    ranking = prepared.context["ranking"].filter(level="rxnorm")
    found = ranking.join(prepared.context["changes"], on="concept_id")
    insulin = found.filter(concept_id=INGREDIENTS["insulin glargine"]).row(0, named=True)
    assert insulin["mean_exposed"] > insulin["mean_unexposed"]
    assert insulin["high"] < 0
    assert found.filter(name="prednisone")["low"].item() > 0


def test_test_people_reach_nothing_in_training(tables, prepared):
    everyone = prepare(Labs(**DEMO, percentiles=(0, 100)), tables, Run()).published["series"]
    assert everyone.group_by("person_id").agg(pl.n_unique("split"))["split"].max() == 1
    test = pl.col("person_id").is_in(everyone.filter(split="test")["person_id"].implode())
    swapped = {name: pl.col(name).reverse() for name in ("drugs", "classes")}
    altered = {"values": pl.col("values") * 1.1, "raw": pl.col("raw") + 0.123, **swapped}
    series = tables["series"].with_columns(
        pl.when(test).then(new).otherwise(name).alias(name) for name, new in altered.items()
    )
    again = prepare(Labs(**DEMO), tables | {"series": series.reverse()}, Run())
    assert not again.context["test"].equals(prepared.context["test"])
    for name, frame in prepared.training.items():
        assert frame.equals(again.training[name])
        assert "person_id" not in frame.columns


def test_bounds_and_shares(tables, prepared):
    low, high = prepared.training["scale"].select("low", "high").row(0)
    everyone = prepare(Labs(**DEMO, percentiles=(0, 100)), tables, Run()).published["series"]
    seen = everyone.filter(pl.col("split") != "test")["values"].to_list()
    assert [low, high] == np.percentile(seen, [1, 99]).tolist()
    for frame in (prepared.training["regular"], prepared.context["test"]):
        assert low <= np.min(frame["values"].to_list()) < np.max(frame["values"].to_list()) <= high
    assert (everyone["split"] == "test").mean() == pytest.approx(0.3, abs=0.03)
    assert (everyone["split"] == "validation").mean() == pytest.approx(0.105, abs=0.02)


def test_rows_line_up_and_early_exposure_precedes_the_last_value(tables):
    # Five days earlier, some of the demo's drugs start on or after the last day.
    tables = tables | {"series": tables["series"].with_columns(pl.col("days") - 5)}
    prepared = prepare(Labs(**DEMO), tables, Run())
    rows = pl.concat([prepared.training["series"], prepared.context["test"].drop("person_id")])
    rows = rows.hstack(prepared.context["people"]).with_columns(
        early=prepared.context["early"]["conditions_rxnorm"]
    )
    joined = rows.join(tables["series"], on=["person_id", "values"], validate="1:1")
    assert joined.height == rows.height
    top = set(prepared.training["drugs"].filter(level="rxnorm")["concept_id"])
    for row in joined.iter_rows(named=True):
        starts = {era["member_id"]: era["start"] for era in row["drugs"] if era["member_id"] in top}
        assert row["conditions_rxnorm"] == sorted(starts)
        assert row["early"] == sorted(drug for drug in starts if starts[drug] < row["days"][-1])
        assert row["age"] == row["age_right"]
    assert (joined["early"] != joined["conditions_rxnorm"]).any()


def test_attrition_never_rises_and_ends_at_the_output(prepared):
    remaining = prepared.context["attrition"].filter(kind="remaining")
    for flow in remaining.partition_by("flow"):
        assert flow["count"].is_sorted(descending=True)
    series = prepared.published["series"]
    assert remaining.filter(flow="series")["count"][-1] == series.height
    assert remaining.filter(flow="people")["count"][-1] == series["person_id"].n_unique()


def test_unknown_sex_is_excluded_and_counted(tables):
    series = tables["series"].with_columns(sex=pl.when(pl.int_range(pl.len()) >= 7).then("sex"))
    found = prepare(Labs(**DEMO), tables | {"series": series}, Run())
    assert found.training["series"]["sex"].null_count() == 0
    step = found.context["attrition"].filter(step="With a known sex")
    assert step["count"].item() == series.height - 7
    with pytest.raises(InputError, match="Remove it from 'demographics'"):
        prepare(Labs(**DEMO), tables | {"series": series.with_columns(sex=None)}, Run())


def test_one_patients_many_stays_cannot_rank_a_drug(tables, prepared):
    person = prepared.context["people"].item(0, 0)
    drug = INGREDIENTS["oxycodone"]
    others = tables["series"].with_columns(
        pl.col("drugs").list.filter(pl.element().struct.field("member_id") != drug)
    )
    stays = pl.concat([others.filter(person_id=person).head(1)] * 50).with_columns(
        visit_occurrence_id=-pl.int_range(1, 51),
        values=pl.lit([250.0] * 10),
        drugs=pl.concat_list(pl.struct(member_id=drug, start=0)).cast(others["drugs"].dtype),
    )
    found = prepare(Labs(**DEMO), tables | {"series": pl.concat([others, stays])}, Run()).published
    assert found["series"]["drugs"].list.contains(drug).sum() == 50
    assert drug not in found["drug_ranking"]["concept_id"]


def test_no_significant_drug_is_no_error(tables):
    found = prepare(Labs(**DEMO, drugs={"min_exposed": 10**6}), tables, Run())
    assert found.training["drugs"].is_empty()
    assert found.training["series"]["conditions_rxnorm"].list.len().max() == 0


def from_table(stays, values, **settings):
    frame = pl.select(id=pl.int_range(stays * 6) // 6, time=pl.int_range(stays * 6), value=values)
    settings = Labs(**TABLE | {"length": 5} | settings)
    return prepare(settings, series_from_table(frame, settings, "x"), Run())


def test_too_little_data_says_what_would_work():
    values = np.random.default_rng(0).normal(size=600).round(2)
    assert from_table(100, values).training["scale"]["decimals"].item() == 2
    with pytest.raises(InputError, match=r"length 10.*length 6 or less with sampling: each"):
        from_table(100, values, length=10)
    with pytest.raises(InputError, match="Too few people"):
        from_table(2, values[:12])
    with pytest.raises(InputError, match="the same"):
        from_table(100, np.ones(600))


@pytest.mark.parametrize("atc", [False, True])
def test_mimic_demo(public_data, tmp_path, atc):
    (tmp_path / "cdm").mkdir()
    for file in public_data.glob("omop/mimic_iv_demo*/*.csv*"):
        (tmp_path / "cdm" / file.name).symlink_to(file)
    vocabulary = public_data / "vocab/atc_rxnorm" if atc else None
    tables = series_of(
        Source(path=tmp_path / "cdm", vocabulary_path=vocabulary), Labs(**MIMIC), tmp_path
    )
    found = prepare(Labs(**MIMIC), tables, Run())
    assert 100 < found.published["series"].height < 150
    assert found.published["series"]["person_id"].abs().min() > 2**53
    ranking = found.published["drug_ranking"]
    assert (ranking["name"] == ranking["concept_id"].cast(pl.String)).all()
    by_class = Labs(**MIMIC, drugs={"level": "atc3"})
    if atc:
        classes = prepare(by_class, tables, Run()).published["drug_ranking"]
        insulins = 21600713
        assert insulins in classes.head(3)["concept_id"]
    else:
        with pytest.raises(InputError, match="includes ATC, or use level: rxnorm"):
            prepare(by_class, tables, Run())


def test_physionet_glucose(public_data):
    settings = Labs(**TABLE | {"time": "ICULOS", "where": {"lab": "Glucose"}})
    frame = read_table(public_data / "labs/physionet2019_b/labs.csv.gz")
    tables = series_from_table(frame, settings, "labs.csv.gz")
    first = (
        frame.filter(lab="Glucose").group_by("id").agg(pl.col("value").sort_by("ICULOS").head(10))
    )
    expected = first.filter(pl.col("value").list.len() == 10).sort("id")
    assert expected.height == 3044
    assert tables["series"]["values"].to_list() == expected["value"].to_list()
    assert 2600 < prepare(settings, tables, Run()).published["series"].height < 2900


def test_repeated_stays_make_no_drug_significant():
    rng, person = np.random.default_rng(0), np.arange(300).repeat(8)
    means = rng.normal(size=300)[person] + rng.normal(0, 0.3, len(person))
    rows, drugs = np.nonzero((rng.random((300, 40)) < 0.3)[person])
    exposed = pl.DataFrame({"row": pl.Series(rows, dtype=pl.UInt32), "concept_id": drugs})
    names = pl.DataFrame({"level": "rxnorm", "concept_id": range(40), "name": "inert"})
    ranking = _ranking(pl.DataFrame({"person_id": person, "mean": means}), exposed, names, Drugs())
    assert ranking.height == 40 and not ranking["significant"].any()
