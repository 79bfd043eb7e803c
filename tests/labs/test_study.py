"""The whole study, through the command line, on the demo and on real patients."""

import logging
import shutil

import polars as pl
import pytest
from projects import Project

import omoptwin
from omoptwin.demo.concepts import INGREDIENTS
from omoptwin.demo.truth import GLUCOSE_DRUGS
from omoptwin.errors import InputError


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    study = {"kind": "labs", "measurement": {"loinc": "2345-7"}, "demographics": "sex"}
    settings = {"source": {"demo": {"patients": 20_000}}, "studies": {"glucose": study}}
    project = Project(tmp_path_factory.mktemp("labs"), settings)
    project.run()
    return project


@pytest.fixture(scope="module")
def twin(demo):
    return omoptwin.load(demo.results / "studies/glucose")


def test_the_planted_drugs_lead_the_ranking(demo):
    ranking = pl.read_parquet(demo.results / "studies/glucose/drug_ranking.parquet")
    assert set(ranking.sort("rank").head(6)["name"]) == set(GLUCOSE_DRUGS)


@pytest.mark.parametrize("name", GLUCOSE_DRUGS)
def test_simulating_a_drug_reproduces_the_cohorts_difference(demo, twin, name):
    folder, mean = demo.results / "studies/glucose", pl.col("values").list.mean().mean()
    selected = pl.read_parquet(folder / "drug_ranking.parquet").filter("selected")["concept_id"]
    own = pl.col("drugs").list.set_intersection(selected.to_list())
    series = pl.read_parquet(folder / "series.parquet").filter(pl.col("split") != "test")
    real = [series.filter(own == d).select(mean).item() for d in ([INGREDIENTS[name]], [])]
    fake = [twin.simulate(n=40_000, drugs=d).select(mean).item() for d in (name, "none")]
    assert fake[0] - fake[1] == pytest.approx(real[0] - real[1], rel=0.1, abs=2)


def test_the_report_has_every_experiment(demo):
    assert "fail" not in demo.checks("glucose").values()
    variants = demo.figures("glucose", "variant_frechet", model="default")["item"]
    levels = {name.split(",")[0] for name in variants}
    assert levels == {"No drugs", "RxNorm", "ATC 3", "ATC 4", "ATC 5"}
    assert "No drugs, consecutive days" in variants
    path = demo.figures("glucose", "unseen_path", item="prednisone").sort("x")["value"]
    assert len(path) == 11 and path[-1] < path[5] < path[0]
    assert set(demo.figures("glucose", "augmentation")["subset"]) == {"single", "combination"}
    assert set(demo.figures("glucose", "penalty_frechet")["item"]) == {"LP", "GP"}
    # Insulin accompanies higher glucose, and lowers it.
    assert demo.figures("glucose", "difference", item="insulin glargine")["value"].min() > 0
    assert demo.figures("glucose", "change", item="insulin glargine")["high"].item() < 0


def test_simulate_takes_names_ids_and_further_conditions(demo, twin):
    ids = sorted(INGREDIENTS[name] for name in ("quinine", "metformin"))
    options = ["--drugs", f"Quinine, {INGREDIENTS['metformin']}", "--given", "sex=F", "--n", 7]
    assert demo.attempt("simulate", "glucose", *options, "--output", "out.parquet").status == 0
    written = pl.read_parquet(demo.folder / "out.parquet")
    assert written.equals(twin.simulate(n=7, drugs=ids, given={"sex": "female"}))
    assert written.select("drugs", "sex").unique().rows() == [(ids, 1)]
    assert written["values"].list.len().to_list() == [10] * 7


def test_without_drugs_it_draws_the_cohorts_own_mix(demo, twin):
    series = pl.read_parquet(demo.results / "studies/glucose/series.parquet")
    share = pl.col("drugs").list.contains(INGREDIENTS["prednisone"]).mean()
    drawn = twin.simulate(n=20_000)
    assert drawn.select(share).item() == pytest.approx(series.select(share).item(), abs=0.015)


def test_a_combination_that_nobody_has_is_flagged(twin, caplog):
    with caplog.at_level(logging.WARNING):
        twin.simulate(n=1, drugs="prednisone")
        assert not caplog.text
        twin.simulate(n=1, drugs=list(GLUCOSE_DRUGS))
    assert "extrapolates" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drugs": "prednisolone"}, "Did you mean 'prednisone'"),
        ({"drugs": "none,quinine"}, "'none' is not among"),
        ({"n": 0}, "'n' must be between"),
        ({"replicates": 2}, "takes drugs, given, n, not 'replicates'"),
        ({"given": {"age": 50}}, "not conditioned on 'age'"),
        ({"given": {"sex": "x"}}, "'sex' cannot be 'x'"),
    ],
)
def test_a_bad_request_says_why(twin, options, message):
    with pytest.raises(InputError, match=message):
        twin.simulate(**options)


def test_the_model_works_without_its_private_folder(demo, tmp_path):
    shutil.copytree(demo.results / "studies/glucose/model", tmp_path / "model")
    bare = omoptwin.load(tmp_path)
    assert bare.simulate(n=3, drugs="quinine", given={"sex": "m"}).height == 3
    with pytest.raises(InputError, match="private folder"):
        bare.simulate(n=3)


def test_a_hundred_real_series_are_too_few(public_data, tmp_path):
    omop = public_data / "omop"
    (tmp_path / "cdm").mkdir()
    for file in [*omop.glob("mimic_iv_demo/*.csv*"), *omop.glob("*_measurement/*.gz")]:
        (tmp_path / "cdm" / file.name).symlink_to(file)
    study = {
        "kind": "labs",
        "measurement": {"concept_ids": [3000483]},
        "visit_concept_ids": "any",
        "length": 5,
    }
    project = Project(tmp_path, {"source": {"path": "cdm"}, "studies": {"ids": study}})
    project.run("results/studies/ids/drug_ranking.parquet")
    ranking = pl.read_parquet(project.results / "studies/ids/drug_ranking.parquet")
    assert ranking.height and ranking["name"].equals(ranking["concept_id"].cast(str).alias("name"))

    source = {"path": "cdm", "vocabulary_path": str(public_data / "vocab/atc_rxnorm")}
    studies = {"atc": {**study, "drugs": {"level": "atc3"}}}
    project = Project(tmp_path, {"source": source, "studies": studies})
    project.run()
    assert project.checks("atc")["Training series"] == "fail"
    page = (project.results / "reports/atc.html").read_text()
    assert "Do not use" in page and "too few series" in page
    classes = project.figures("atc", "ranking_exposed")["item"].head(3).str.to_lowercase()
    assert classes.str.contains("insulin").any()


def test_three_thousand_real_series_from_a_long_table(public_data, tmp_path):
    study = {
        "kind": "labs",
        "data": str(public_data / "labs/physionet2019_b/labs.csv.gz"),
        "id": "id",
        "time": "ICULOS",
        "value": "value",
        "where": {"lab": "Glucose"},
        "sampling": "each",
    }
    project = Project(tmp_path, {"compare": True, "studies": {"icu": study}})
    project.run()
    assert "fail" not in project.checks("icu").values()
    auc = dict(project.figures("icu", "classifier_auc").select("model", "value").rows())
    assert auc["default"] < min(auc["copula"], auc["paper"]) - 0.05
    values = omoptwin.load(project.results / "studies/icu").simulate(n=5000)["values"].explode()
    assert 50 < values.min() < values.max() < 400
