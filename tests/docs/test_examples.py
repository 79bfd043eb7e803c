"""The manual's settings, commands and Python, run as they are written."""

import re
import shlex

import numpy as np
import polars as pl
import pytest
import yaml
from projects import REPOSITORY, Project
from typer.testing import CliRunner

import omoptwin
from omoptwin.cli import app
from omoptwin.config.concepts import ConceptSet
from omoptwin.config.load import load_project
from omoptwin.demo.trials import TRIALS, draw_patients, run_trial

PAGES = {
    page.stem: page.read_text()
    for page in [REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")]
}
KINDS = ["labs", "trials", "journeys", "treatments", "labels"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def settings_in(page):
    return [yaml.load(block, yaml.BaseLoader) for block in blocks(page, "yaml")]


def write_inputs(folder):
    """Made-up files with the columns that the examples name."""
    rng, n = np.random.default_rng(0), 300
    people = draw_patients(TRIALS["older_trial"], 2 * n, rng)
    trial = run_trial(people, rng).rename({"event": "died"})
    flags = ["sacubitril", "digoxin", "readmitted", "drug_a", "diabetes"]
    patients = (
        people.head(n)
        .select("age", "sex")
        .with_columns(
            **{name: rng.integers(2, size=n) for name in flags},
            **{
                name: rng.normal(mean, 3, n).round(1)
                for name, mean in (("lvef", 40), ("lab_sodium", 138), ("a1c", 9))
            },
            patient=np.arange(n),
            diagnosis=rng.choice([250, 401, 428], n),
        )
    )
    visits = patients[np.arange(n).repeat(rng.integers(2, 6, n))].select(
        "age", "sex", id="patient", status=pl.col("patient") % 3, stage=pl.col("diagnosis") % 4
    )
    visits = visits.with_columns(
        day=90 * pl.int_range(pl.len()).over("id"), bili=rng.lognormal(size=len(visits)).round(2)
    )
    stay, hour = np.divmod(np.arange(10 * n), 10)
    labs = {
        "stay": stay,
        "hour": hour,
        "lab": "Glucose",
        "result": rng.normal(130, 20, 10 * n).round(),
    }
    files = {
        "trial": trial,
        "clinic": people.head(30).select("age", "gfr"),
        "stays": patients,
        "charts": patients.with_columns(pl.when(pl.col("patient") < 100).then("diabetes")),
        "new": patients.head(5),
        "visits": visits,
        "active": visits.head(6).drop("status"),
        "labs": pl.DataFrame(labs),
    }
    for name, rows in files.items():
        rows.write_csv(folder / f"{name}.csv")


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """One project with the demo page's source, the cohorts page's cohort and every study."""
    studies = {}
    for block in (block for page in KINDS for block in settings_in(page)):
        for name, study in block["studies"].items():
            studies[f"{name}2" if name in studies else name] = study
    cohorts = {"hypertension": settings_in("cohorts")[0]["cohorts"]["hypertension"]}
    settings = {"source": {"demo": {"patients": 3000}}, "cohorts": cohorts, "studies": studies}
    project = Project(tmp_path_factory.mktemp("manual"), settings)
    write_inputs(project.folder)
    project.run(*(f"results/studies/{name}/model" for name in studies))
    return project


def test_every_studys_settings_give_a_model(manual):
    folders = (manual.results / "studies" / name for name in manual.settings()["studies"])
    assert {omoptwin.load(folder).model.kind for folder in folders} == set(KINDS)


@pytest.mark.parametrize(
    "command",
    [
        line
        for page in PAGES
        for block in blocks(page, "sh")
        for line in re.findall(r"(?m)^omoptwin ((?:simulate|predict) .*)", block)
    ],
)
def test_a_command_writes_its_file(manual, command, monkeypatch):
    monkeypatch.chdir(manual.folder)
    words = shlex.split(command, comments=True)
    output = manual.folder / words[words.index("--output") + 1]
    output.unlink(missing_ok=True)
    CliRunner().invoke(app, words, catch_exceptions=False)
    rows = (pl.read_csv if output.suffix == ".csv" else pl.read_parquet)(output)
    assert rows.height == int(words[words.index("--n") + 1]) if "--n" in words else rows.height


def test_the_python_example(manual, monkeypatch):
    monkeypatch.chdir(manual.folder)
    (block,), names = blocks("results", "python"), {}
    exec(block, names)
    assert names["series"].shape[0] == 1000


@pytest.mark.parametrize("block", [*blocks("sources", "yaml"), *blocks("demo", "yaml")])
def test_a_source_is_valid(block, tmp_path):
    (tmp_path / "config.yaml").write_text(block)
    assert load_project([tmp_path / "config.yaml"]).source


def test_the_concept_sets_are_valid():
    (block,) = blocks("cdm", "yaml")
    sets = [yaml.load(line, yaml.BaseLoader).popitem()[1] for line in block.splitlines()]
    assert len({str(ConceptSet.model_validate(one)) for one in sets}) == 4


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    folder = REPOSITORY / ("" if page == "README" else "docs")
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = folder / (file or f"{page}.md")
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [
                re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles
            ], anchor
