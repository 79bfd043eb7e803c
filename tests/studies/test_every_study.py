"""What holds for every kind of study, on a small run of the demo project."""

import itertools
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
import yaml
from projects import REPOSITORY, Project, require

from omoptwin.config.base import Run
from omoptwin.config.load import load_project
from omoptwin.jobs.job import Job
from omoptwin.jobs.stages import training
from omoptwin.nn import resume
from omoptwin.nn.store import Model

STUDIES = ["glucose", "trial", "visits", "readmission", "diabetes"]
FIGURE_COLUMNS = ["metric", "model", "subset", "item", "x", "value", "low", "high", "masked"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    settings = yaml.safe_load((REPOSITORY / "config.yaml").read_text())
    settings["studies"] = {name: settings["studies"][name] for name in STUDIES}
    settings.update(effort="quick", source={"demo": {"patients": 3000}})
    project = Project(tmp_path_factory.mktemp("demo"), settings)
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


def test_no_report_or_log_holds_a_persons_id(demo):
    ids = pl.read_parquet(demo.results / "cohorts/check_up.parquet")["person_id"].abs()
    recognisable = set(ids.filter(ids > 10**12).cast(pl.String))
    assert len(recognisable) > 10
    for file in [*demo.results.glob("reports/*"), *demo.results.glob("logs/**/*.log")]:
        text = pl.read_parquet(file).write_csv() if file.suffix == ".parquet" else file.read_text()
        assert not recognisable & set(re.findall(r"\d{13,}", text)), file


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

    places = drawn = 0

    def handle_starttag(self, tag, attributes):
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
def test_a_browser_draws_every_chart(demo, name, tmp_path):
    charts = Charts()
    charts.feed(in_browser(demo.results / f"reports/{name}.html", tmp_path))
    assert charts.drawn == charts.places > 0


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
