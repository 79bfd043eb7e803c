"""What holds for every kind of study, on the demo with planted secrets and hostile names."""

import csv
import itertools
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from planted import DIGITS, FORMULA, RARE, SCRIPT, planted_project
from plotly.offline import get_plotlyjs
from polars.testing import assert_frame_equal
from projects import Project, require

import omoptwin
from omoptwin.config.base import Run
from omoptwin.config.load import load_project
from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import training
from omoptwin.nn import resume
from omoptwin.nn.store import Model
from omoptwin.sources.table import write_table
from omoptwin.tables import read_tables

STUDIES = ["glucose", "trial", "visits", "readmission", "diabetes"]
FIGURE_COLUMNS = ["metric", "model", "subset", "item", "x", "value", "low", "high", "masked"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    project = planted_project(tmp_path_factory.mktemp("demo"), STUDIES)
    assert f"Reports: {project.results}/reports/index.html" in project.run().text
    return project


def test_a_second_run_does_nothing(demo):
    assert "Nothing to be done" in demo.run().text


@pytest.mark.parametrize("name", STUDIES)
def test_the_report_files_have_their_columns(demo, name):
    figures = pl.read_parquet(demo.results / f"reports/{name}.parquet")
    assert figures.columns == FIGURE_COLUMNS
    assert figures.filter("masked").select(pl.coalesce("value", "low", "high").count()).item() == 0
    checks = pl.read_parquet(demo.results / f"reports/{name}.checks.parquet")
    assert checks.columns == ["check", "value", "threshold", "outcome", "reason"]
    assert f'href="{name}.html"' in (demo.results / "reports/index.html").read_text()
    assert (demo.results / f"reports/{name}.html").stat().st_size < 8e6
    assert "This is a smoke run" in (demo.results / f"reports/{name}.html").read_text()


def shared_text(file):
    """Without Plotly's own script, and without the times that lead the lines of a log."""
    if file.suffix == ".parquet":
        return pl.read_parquet(file).write_csv()
    return re.sub(r"(?m)^\d{4}-\d\d-\d\d ", "", file.read_text().replace(get_plotlyjs(), ""))


def secrets_in(text, demo):
    ids = pl.read_parquet(demo.folder / "cdm/person.parquet")["person_id"].abs()
    found = set(re.findall(r"\d{13,}", text)) & set(ids.cast(pl.String))
    return found | set(re.findall(rf"\.{DIGITS[:-1]}|{RARE}|\d{{4}}-\d\d-\d\d", text))


def test_no_report_or_log_holds_an_id_a_date_or_a_value(demo):
    files = [*demo.results.glob("reports/*"), *demo.results.glob("logs/**/*.log")]
    assert len(files) > 50
    assert {
        file.name: found for file in files if (found := secrets_in(shared_text(file), demo))
    } == {}


def test_the_search_finds_them_in_patient_level_files(demo):
    for name in STUDIES:
        folder = "lab" if name == "glucose" else "training"
        text = "".join(
            pl.read_parquet(file).drop(pl.selectors.nested()).write_csv()
            for file in demo.results.glob(f"work/{folder}/{name}/**/*.parquet")
        )
        assert {f".{DIGITS[:-1]}", *[RARE] * (name != "glucose")} <= secrets_in(text, demo), name
    visits = secrets_in(shared_text(demo.folder / "visits.parquet"), demo)
    assert any(secret.isdigit() for secret in visits) and any("-" in secret for secret in visits)


def test_all_but_the_reports_is_for_its_owner_alone(demo):
    for file in [*demo.results.glob("studies/*/*"), *demo.results.glob("work/*/*")]:
        if file.parent.name != "summaries" and file.stat().st_size:
            assert file.stat().st_mode & 0o077 == 0, file


@pytest.mark.parametrize("name", ["trial", "visits", "diabetes"])
def test_a_formula_stays_text_in_a_spreadsheet(demo, name, tmp_path):
    write_table(omoptwin.load(demo.results / "studies" / name).simulate(n=50), tmp_path / "a.csv")
    cells = {cell for row in csv.reader((tmp_path / "a.csv").open()) for cell in row}
    assert {f"'{FORMULA}", SCRIPT} <= cells and not any(cell.startswith("=") for cell in cells)


@pytest.mark.parametrize("name", ["trial", "visits", "readmission", "diabetes"])
def test_a_category_of_text_is_read_as_written(demo, name):
    """Or an input whose codes all look like numbers, such as 250.10, would lose them."""
    columns = omoptwin.load(demo.results / "studies" / name).text_columns()
    assert SCRIPT in columns and FORMULA not in columns


def test_rows_that_fail_the_audit_are_kept_apart_and_marked(demo, tmp_path):
    project = Project(shutil.copytree(demo.folder, tmp_path / "copy", symlinks=True))
    study, drawn = project.results / "studies/diabetes", "results/work/samples/diabetes"
    assert pl.read_parquet(study / "synthetic.parquet").height and not [
        *study.glob("withheld/*.*t")
    ]
    assert "failed_privacy_audit" not in omoptwin.load(study).simulate(n=5).columns

    # As if the generator had memorised its training rows.
    prepared = read_tables(project.results / "work/training/diabetes")
    real = prepared["features"].filter(prepared["people"]["in_graph"])
    real.write_parquet(project.folder / drawn / "synthetic.parquet")
    targets = ["reports/diabetes.html", "studies/diabetes/model", "studies/diabetes/withheld"]
    rules = ["--allowed-rules", "evaluate", "write_report", "publish_model", "publish_samples"]
    text = project.run(*(f"results/{t}" for t in targets), *rules, "--forcerun", "evaluate").text

    assert "Study 'diabetes': This model failed its privacy audit (exact copies" in text
    assert project.checks("diabetes")["Membership inference"] == "fail"
    assert "kept apart" in (project.results / "reports/diabetes.html").read_text()
    assert_frame_equal(pl.read_parquet(study / "synthetic.parquet"), real.clear())
    withheld = pl.read_parquet(study / "withheld/synthetic.parquet")
    assert_frame_equal(withheld, real.with_columns(failed_privacy_audit=True))
    # The mark travels with the model.
    shutil.copytree(study / "model", tmp_path / "elsewhere/model")
    assert omoptwin.load(tmp_path / "elsewhere").simulate(n=5)["failed_privacy_audit"].all()


@pytest.mark.parametrize("name", STUDIES)
def test_training_resumes_to_the_same_weights(demo, name, tmp_path, monkeypatch):
    work, project = demo.results / "work", load_project([demo.folder / "config.yaml"])
    study = project.studies[name]
    folders = [work / "training" / name, *sorted(work.glob(f"tables/{name}*"))]
    job = Job({"step": f"omoptwin.studies.{study.kind}.train:train"}, folders, [])
    offer, saved = resume.Checkpoint.offer, []

    def at_the_second_step(checkpoint, done):
        if done == 2 and checkpoint.path:
            saved.append(checkpoint.path)
            offer(checkpoint, done)

    monkeypatch.setenv(resume.VARIABLE, str(tmp_path))
    monkeypatch.setattr(resume, "SECONDS", 0)
    monkeypatch.setattr(resume.Checkpoint, "offer", at_the_second_step)
    models = []
    for _ in ("whole", "resumed"):
        monkeypatch.setattr(resume, "_loops", itertools.count())
        models.append(job.step(study, training(job), Run(effort="quick", device="cpu")).model)
    # No loop came to its second step twice, so each of them did resume.
    assert saved and len(saved) == len(set(saved))
    for model in (models[1], Model.load(demo.results / f"studies/{name}/model")):
        np.testing.assert_equal(model.tensors, models[0].tensors)


class Charts(HTMLParser):
    """Counts the places for a chart, and those in which Plotly drew."""

    places = drawn = images = 0
    text = ""

    def handle_data(self, data):
        self.text += data * (self.lasttag != "script")

    def handle_starttag(self, tag, attributes):
        self.images += tag == "img"
        classes = (dict(attributes).get("class") or "").split()
        self.places += "chart" in classes
        self.drawn += {"chart", "js-plotly-plot"} <= set(classes)


def in_browser(page, folder, script=""):
    """The page after its scripts ran. Its security policy makes any request a console error."""
    require(shutil.which("chromium"), "chromium")
    (folder / "page.html").write_text(f"{page.read_text()}<script>{script}</script>")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    flags = [
        *("--headless", "--no-first-run", "--enable-logging=stderr", "--dump-dom"),
        *(f"--disable-{feature}" for feature in quiet),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder}/profile",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    command = ["chromium", *flags, (folder / "page.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300)
    assert not re.findall(r".*:CONSOLE.*", shown.stderr)
    return shown.stdout


@pytest.mark.parametrize("name", STUDIES)
def test_a_browser_draws_every_chart_and_shows_names_as_text(demo, name, tmp_path):
    charts = Charts()
    charts.feed(in_browser(demo.results / f"reports/{name}.html", tmp_path))
    assert charts.drawn == charts.places > 0
    assert SCRIPT in charts.text and FORMULA in charts.text and not charts.images


def test_the_drug_explorer_answers_a_tick(demo, tmp_path):
    script = """
        document.querySelectorAll(".widget input")[1].click();
        const band = document.querySelector(".widget .js-plotly-plot").data.at(-1).y;
        document.title = document.querySelector(".widget p").textContent + band[0];
    """
    title = re.search(
        "<title>(.*?)</title>", in_browser(demo.results / "reports/glucose.html", tmp_path, script)
    )[1]
    median = demo.figures("glucose", "explorer_band", item="3", x=1)["value"].item()
    count = demo.figures("glucose", "explorer_support", item="3")["value"].item()
    assert title.startswith(f"About {count:.0f} real training series")
    assert float(title.rsplit("these.", 1)[1].split("extrapolation.")[-1]) == pytest.approx(
        median, rel=1e-3
    )
