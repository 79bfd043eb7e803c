from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from omoptwin.config.base import Run
from omoptwin.report.findings import verdict
from omoptwin.report.masking import mask_checks, mask_figures
from omoptwin.report.page import Figures
from omoptwin.report.render import render_patients, render_report
from omoptwin.studies.journeys import monitoring, patients_page
from omoptwin.studies.journeys.evaluate import evaluate
from omoptwin.studies.journeys.report import report
from omoptwin.studies.journeys.scoring import Scoring

ONE = {"replicate": pl.lit(1, pl.Int64)}


def findings(study, **samples):
    tables = study.samples() | {key.replace("_", "-"): rows for key, rows in samples.items()}
    return evaluate(study.settings, study.prepared, study.trained, tables, study.run).tables()


def failed(tables):
    assert verdict(tables["checks"]) == "do not use"
    return set(tables["checks"].filter(outcome="fail")["check"])


@pytest.fixture(scope="module")
def independent(kit, fitted):
    """What the trial's own process gives for the same patients."""
    patients = fitted.rows.select("id", "age", "arm").unique(maintain_order=True)
    return kit.trial(patients.height, 7, patients).with_columns(**ONE)


@pytest.fixture(scope="module")
def honest(kit, fitted, independent):
    return findings(fitted, default_twins=independent, synthetic=kit.trial(500, 8))


def test_an_independent_real_sample_is_usable(honest):
    assert verdict(honest["checks"]) == "usable"
    assert honest["checks"].height == 19


def test_shuffled_columns_are_not(fitted, independent):
    shuffled = independent.with_columns(
        pl.col(name).shuffle(seed) for seed, name in enumerate(fitted.settings.measures)
    )
    assert {"Visit-to-visit persistence", "Associations kept"} <= failed(
        findings(fitted, default_twins=shuffled)
    )


def test_ignored_conditions_are_not(kit, fitted, independent):
    strangers = kit.trial(500, 9).drop("age", "arm")
    twins = strangers.join(independent.select("id", "age", "arm").unique(), on="id").sort(
        "id", "day"
    )
    assert failed(findings(fitted, default_twins=twins)) == {"Response to static columns"}


def test_copied_patients_are_not_even_when_jittered(fitted, independent):
    copies = fitted.rows.with_columns(pl.col("age") + (pl.col("id") // 2**45 % 2) * 0.1)
    found = findings(fitted, default_twins=independent, synthetic=copies)
    assert failed(found) == {
        "Exact copies",
        "Very near copies",
        "Near copies",
        "Neighbour-distance ratio",
    }


def test_wrong_risks_and_narrow_bands_are_not(fitted):
    risks, forecasts = (fitted.samples()[f"default-{kind}"] for kind in ("risks", "forecasts"))
    narrow = pl.col("1", "2").struct.with_fields(inside=pl.field("inside") * 0.5)
    found = findings(
        fitted,
        default_risks=risks.with_columns(endings=risks["endings"].to_numpy() / 3),
        default_forecasts=forecasts.with_columns(narrow),
    )
    assert {"Calibration of risk", "Next-visit 90% bands"} <= failed(found)


def test_scores_equal_those_worked_out_from_the_tables(fitted, honest):
    figures, samples = Figures(mask_figures(honest["figures"], 1), {}), fitted.samples()
    real = samples["real"].with_row_index("row").cast({"row": pl.Int64})
    real = real.with_columns(
        total=pl.len().over("id"),
        out=pl.col("id").is_last_distinct() & (pl.col("status") != "completed"),
        following=pl.col("marker").shift(-1).over("id"),
    )
    risks = real.join(samples["default-risks"], on="row")
    assert risks.height == real.height
    chance = risks["endings"].to_numpy()[:, 1:3].sum(1)
    rows = real.join(samples["default-forecasts"], on="row")
    pairs = rows.drop_nulls("following").select("marker", "following", pl.col("1").struct.unnest())
    now, then, forecast, low, high, _ = pairs.to_numpy().T
    expected = {
        ("brier", ""): np.mean((risks["out"].to_numpy() - chance) ** 2),
        ("mape", ""): ((rows["last_visit"] - rows["total"]).abs() / rows["total"]).mean(),
        ("next_error_ratio", "marker"): np.abs(forecast - then).sum() / np.abs(now - then).sum(),
        ("coverage", "marker"): np.mean((low <= then) & (then <= high)),
    }
    for (metric, item), value in expected.items():
        assert figures.one(metric, model="default", item=item)["value"] == pytest.approx(value)


def page_of(study, tables):
    figures = Figures(mask_figures(tables["figures"], 5), dict(tables["facts"].rows()))
    checks = mask_checks(tables["checks"], 5)
    return figures, render_report("visits", report(study.settings, figures), figures, checks, {})


def test_comparators_are_reported_small_cells_masked_and_text_stays_text(kit):
    tag = "<img src=x onerror=alert(1)>"
    rows = kit.trial(80, 0).with_columns(pl.col("id").cast(pl.String) + tag).rename({"marker": tag})
    rare = pl.col("id") == rows["id"][0]
    rows = rows.with_columns(grade=pl.when(rare).then(pl.lit(tag)).otherwise("grade"))
    run = Run(effort="quick", device="cpu", compare=True)
    study = kit.study(rows, run, measures=[tag, "score", "grade"], show=[rows["id"][0]])
    figures, html = page_of(study, findings(study))
    models = {"default", "paper", "no_auxiliary", "timegan", "copula"}
    assert set(figures.rows("detection_auc")["model"]) >= models - {"copula"}
    assert figures.one("share", model="real", item=tag)["masked"]
    assert tag not in html and "TimeGAN" in html
    page = patients_page.patients(study.settings, study.prepared, study.trained, run)
    assert [row[0] for row in page.sections[0].blocks[0].rows] == [rows["id"][0]]
    assert tag not in render_patients("visits", page)


@pytest.mark.parametrize("measure", ["marker", "grade"])
def test_the_barest_study_is_reported(kit, measure):
    study = kit.study(kit.trial(40, 0), static=[], measures=[measure], dropout=None)
    assert "no ending is called a drop-out" in page_of(study, findings(study))[1]
    page = patients_page.patients(study.settings, study.prepared, study.trained, study.run)
    assert page.sections[0].blocks[0].header[2] == "Risk of ending"


def test_the_patient_page_watches_those_who_have_not_dropped_out(fitted):
    rows = fitted.rows.filter(pl.int_range(pl.len()).over("id") < 3)
    ready = replace(fitted.prepared, training={"visits": rows})
    listed = (
        patients_page.patients(fitted.settings, ready, fitted.trained, fitted.run)
        .sections[0]
        .blocks[0]
    )
    active = fitted.twin.predict(rows.filter(status="completed"))
    expected = active.sort("dropout_risk", descending=True)["id"].head(patients_page.SHOWN)
    assert [int(row[0]) for row in listed.rows] == expected.to_list()


def test_the_page_says_when_the_watch_lists_last_visit_is_not_scored(kit, fitted, honest):
    running = kit.study(
        kit.trial(60, 0), dropout=kit.SETTINGS["dropout"] | {"ongoing": "completed"}
    )
    html = page_of(running, findings(running))[1]
    assert "visits before the data end is off by" in html and "is not scored" in html
    assert "not scored" not in page_of(fitted, honest)[1]


@pytest.mark.parametrize(
    ("sizes", "hidden"),
    [
        ({"withdrew": 3, "toxicity": 40, "completed": 17}, {"withdrew", "toxicity"}),
        (
            {"withdrew": 27, "toxicity": 30, "completed": 3},
            {"withdrew", "toxicity", "completed", ""},
        ),
        ({"withdrew": 10, "toxicity": 7, "completed": 40, "died": 3}, {"completed", "died"}),
    ],
)
def test_no_small_ending_is_found_by_subtraction(kit, sizes, hidden):
    rows = kit.trial(60, 0)
    endings = np.repeat(list(sizes), list(sizes.values()))
    status = pl.col("id").replace_strict(rows["id"].unique().sort(), endings)
    study = kit.study(rows.with_columns(status=status))
    figures = mask_figures(findings(study)["figures"], 5).filter(model="real", masked=True)
    assert set(figures.filter(pl.col("metric").is_in(["ending", "events"]))["item"]) == hidden
    assert not set(study.prepared.context["attrition"]["count"]) & set(sizes.values())


def risk_findings(study, samples):
    scoring = Scoring(study.twin.fitted, study.prepared.training["visits"], samples, study.run)
    monitoring.risk(scoring)
    return scoring.findings.tables()


def test_the_logistic_model_and_the_events_rest_on_all_patients(kit, fitted):
    real, risks = fitted.samples()["real"], fitted.samples()["default-risks"].sort("row")
    # Patients who all completed could teach a model no risk but zero.
    scored = real["status"] == "completed"
    some = {"real": real.filter(scored), "default-risks": risks.filter(scored)}
    figures = risk_findings(fitted, some)["figures"]
    dropouts = real.filter(~scored)["id"].n_unique()
    assert figures.filter(metric="events")["value"].item() == dropouts
    true = (kit.toxicity(some["real"]["marker"].to_numpy()) + 0.04) * ~some["real"][
        "id"
    ].is_last_distinct().to_numpy()
    brier = figures.filter(metric="brier", model="logistic")["value"].item()
    assert brier == pytest.approx(np.mean(true**2), rel=0.35)


@pytest.mark.parametrize(("kept", "check"), [(0, "Ranking of risk"), (0.1, "Spread of risk")])
def test_risks_that_all_but_ignore_the_patient_are_not_usable(fitted, kept, check):
    risks = fitted.samples()["default-risks"]
    own = risks["endings"].to_numpy()
    flat = risks.with_columns(endings=kept * own + (1 - kept) * own.mean(0))
    assert failed(risk_findings(fitted, fitted.samples() | {"default-risks": flat})) == {check}


def test_copied_static_columns_are_found_behind_new_visits(kit):
    def patients(seed):
        rows, rng = kit.trial(300, seed), np.random.default_rng(seed)
        more = {name: rng.normal(size=300).round(2) for name in ("bmi", "height")}
        return rows.join(
            rows.select("id").unique(maintain_order=True).with_columns(**more), on="id"
        )

    real, static = patients(1), ["age", "arm", "bmi", "height"]
    study = kit.study(real, static=static)
    copied = patients(2).drop(static).join(real.select("id", *static).unique(), on="id")
    assert "Exact copies" in failed(findings(study, synthetic=copied.sort("id", "day")))


def test_a_constant_risk_does_not_tell_how_few_are_still_in_the_study(kit):
    rows = kit.trial(60, 0)
    few = pl.col("id").rank("dense") <= 3
    rows = rows.with_columns(status=pl.when(few).then(pl.lit("active")).otherwise("status"))
    study = kit.study(rows, dropout=kit.SETTINGS["dropout"] | {"ongoing": "active"})
    brier = mask_figures(findings(study)["figures"], 5).filter(metric="brier")
    assert brier.filter("masked")["model"].to_list() == ["constant"]
