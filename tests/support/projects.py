"""Runs projects as a user does, and compares what they give."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
import yaml
from polars.testing import assert_frame_equal

from omoptwin.demo.hospital import hospital_chunks
from omoptwin.demo.vocabulary import vocabulary_tables

REPOSITORY = Path(__file__).parents[2]
OMOPTWIN = [sys.executable, "-c", "from omoptwin.cli import main; main()"]
GLUCOSE = {"kind": "labs", "measurement": {"loinc": "2345-7"}, "drugs": {"top": 2}}


def require(present, package):
    """Skips a test whose program is not installed; CI installs them all."""
    if not present:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"Needs Debian's package {package}")


def hospital(patients):
    """The demo hospital's tables, as frames."""
    (clinical,) = hospital_chunks(patients, 1)
    return clinical | vocabulary_tables()


@dataclass
class Outcome:
    status: int
    text: str

    @property
    def jobs(self):
        """The jobs that ran, as RULE or RULE:STUDY, without the targets and checkpoints."""
        blocks = re.findall(r"^(?:local)?rule (\w+):\n((?:    .*\n)+)", self.text, re.MULTILINE)
        named = ((rule, re.search(r"wildcards: .*study=([\w-]+)", block)) for rule, block in blocks)
        return {f"{rule}:{study[1]}" if study else rule for rule, study in named} - {"all"}

    @property
    def errors(self):
        return re.findall(r"^Error: .*", self.text, re.MULTILINE)


class Project:
    def __init__(self, folder, settings=None, environment=None):
        self.folder, self.environment = Path(folder), {**os.environ, **(environment or {})}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.results, self.command = self.folder / "results", OMOPTWIN
        if settings is not None:
            self.write({"effort": "quick", "device": "cpu", **settings})

    def write(self, settings):
        (self.folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))

    def settings(self):
        return yaml.safe_load((self.folder / "config.yaml").read_text())

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [*self.command, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            **options,
        )

    def attempt(self, *arguments, **options):
        process = self.start(*arguments, **options)
        text, _ = process.communicate(timeout=1500)
        return Outcome(process.returncode, text)

    def run(self, *arguments):
        outcome = self.attempt("run", *arguments)
        assert outcome.status == 0, outcome.text[-3000:]
        return outcome

    def figures(self, study, metric, **equal):
        frame = pl.read_parquet(self.results / "reports" / f"{study}.parquet")
        return frame.filter(metric=metric, **equal)

    def checks(self, study):
        checks = pl.read_parquet(self.results / "reports" / f"{study}.checks.parquet")
        return dict(checks.select("check", "outcome").rows())


def assert_same_results(project, clean):
    """Every published table, model and page of `clean` is the same in `project`."""
    folders = (clean.results / name for name in ("cdm", "cohorts", "studies", "reports"))
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    files = [file for file in files if file.name != ".snakemake_timestamp"]
    assert any(file.suffix == ".safetensors" for file in files)
    for file in files:
        other = project.results / file.relative_to(clean.results)
        if file.suffix == ".parquet":
            assert_frame_equal(pl.read_parquet(other), pl.read_parquet(file), check_exact=True)
        else:
            assert other.read_bytes() == file.read_bytes(), other
