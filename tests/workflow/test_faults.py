"""Whatever goes wrong, the user is told why, and the next run ends as a clean one would."""

import os
import random
import resource
import shutil
import signal
import time
from types import SimpleNamespace

import pytest
from projects import GLUCOSE, Project, assert_same_results, hospital

from omoptwin.errors import InputError
from omoptwin.jobs.places import FINGERPRINTS
from omoptwin.jobs.source import reading
from omoptwin.tables import write_tables


def wait_for(path, process):
    while not path.exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.02)


def test_kills_and_a_full_disk_leave_no_trace(small, clean):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    full = small.attempt("run", preexec_fn=little_room)
    assert full.status and "File too large" in "".join(full.errors)

    moments = random.Random(1)
    logs = ["build_cohort.failure.log", "trial/train.log", "trial/evaluate.log"]
    for log, kill in zip(logs, [os.killpg, os.kill, os.killpg], strict=True):
        # `os.kill` ends Snakemake alone, and its job goes on as an orphan.
        with small.start("run", start_new_session=True) as process:
            wait_for(small.results / "logs" / log, process)
            time.sleep(moments.uniform(0, 1))
            kill(process.pid, signal.SIGKILL)
    small.run()
    assert_same_results(small, clean)


def test_a_second_run_in_one_folder_is_turned_away(small):
    with small.start("run", start_new_session=True) as first:
        wait_for(small.results / "logs/simulate_demo.log", first)
        os.killpg(first.pid, signal.SIGSTOP)
        second = small.attempt("run")
        os.killpg(first.pid, signal.SIGKILL)
    assert second.status and second.errors == [
        "Error: another run is working in this folder. Wait for it to end."
    ]


def test_a_failed_retraining_keeps_the_last_model_and_spares_other_work(clean, tmp_path):
    project = Project(shutil.copytree(clean.folder, tmp_path / "copy", symlinks=True))
    model = project.results / "studies/trial/model/model.safetensors"
    before, settings = model.read_bytes(), project.settings()
    other = {**settings["cohorts"]["failure"], "min_age": 50}
    project.write(
        {**settings, "device": "cuda", "cohorts": {**settings["cohorts"], "other": other}}
    )
    project.environment["CUDA_VISIBLE_DEVICES"] = ""
    outcome = project.attempt("run", "--keep-going")
    assert outcome.status and len(outcome.errors) == 1 and "finds no GPU" in outcome.errors[0]
    assert model.read_bytes() == before
    assert (project.results / "cohorts/other.parquet").exists()
    project.write(settings)
    project.run()
    assert_same_results(project, clean)


def test_a_refresh_during_extraction_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people = hospital(100)["person"]
    write_tables({"person": people}, tmp_path / "cdm")
    FINGERPRINTS.mkdir(parents=True)
    job = SimpleNamespace(spec={"source": {"path": "cdm"}, "watched": ["person"]})
    with reading(job) as cdm:
        (FINGERPRINTS / "person").write_text(cdm.fingerprint(["person"]))
    with pytest.raises(InputError, match="person changed during this run"), reading(job):
        write_tables({"person": people.head(5)}, tmp_path / "cdm")


@pytest.mark.parametrize(
    ("absent", "change", "message"),
    [
        ("measurement", {}, "There is no table measurement in"),
        (None, {"lenght": 5}, "unknown setting 'lenght'. Did you mean 'length'?"),
        (None, {"measurement": {"concept_ids": [12345]}}, "12345"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, absent, change, message):
    tables = {name: rows for name, rows in hospital(100).items() if name != absent}
    write_tables(tables, tmp_path / "cdm")
    settings = {"source": {"path": "cdm"}, "studies": {"glucose": GLUCOSE | change}}
    outcome = Project(tmp_path, settings).attempt("run")
    assert outcome.status and "Traceback" not in outcome.text
    assert len(outcome.errors) == 1 and message in outcome.errors[0]


def test_check_names_every_problem(tmp_path):
    write_tables(hospital(1000), tmp_path / "cdm")
    table = {"kind": "labs", "data": "absent.csv", "id": "a", "time": "b", "value": "c"}
    studies = {"good": GLUCOSE, "long": GLUCOSE | {"length": 90}, "file": table}
    outcome = Project(tmp_path, {"source": {"path": "cdm"}, "studies": studies}).attempt("check")
    assert outcome.status and len(outcome.errors) == 2
    assert "absent.csv" in outcome.errors[0] and "length 90" in outcome.errors[1]
    assert "Vocabulary: demo 1" in outcome.text and "Study long: not ready" in outcome.text
    assert " people" in outcome.text.split("Study good:")[1].splitlines()[0]


def test_drug_eras_need_no_study(tmp_path):
    project = Project(tmp_path, {"source": {"demo": {"patients": 300}, "jobs": 3}})
    project.run("results/cdm/drug_eras.parquet")
    parts = (project.results / "cdm/drug_eras.parquet").read_bytes()
    project.write({"source": {"demo": {"patients": 300}}})
    assert "build_eras" in project.run().jobs
    assert (project.results / "cdm/drug_eras.parquet").read_bytes() == parts
