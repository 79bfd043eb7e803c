"""Every stage of every study, through each interface, at the usual size and ten times that.

python benchmarks/stages.py [demo] [stages] [--sizes 1 10] [--folder KEEP_PROJECTS_HERE]
"""

import argparse
import re
import subprocess
import sys
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import yaml
from common import OMOPTWIN, show, watched

from omoptwin.demo.trials import TRIALS, draw_patients, run_trial

REPOSITORY = Path(__file__).resolve().parents[1]
SNAKEMAKE = [OMOPTWIN.with_name("snakemake"), "--snakefile", REPOSITORY / "Snakefile", "-call"]
STUDIES = ["glucose", "trial", "visits", "readmission", "diabetes"]
PATIENTS, ROWS = 20_000, 1000
"""In the hospital; and simulated or scored by one command."""
CALLS = {
    "simulate": {"glucose": None, "trial": None, "visits": None, "diabetes": None},
    "predict": {"visits": "liver_clinic", "readmission": "heart_failure", "diabetes": "check_up"},
}
IN_PYTHON = """
import resource, time, polars as pl, omoptwin
twin, given = omoptwin.load("results/studies/{study}"), {given}
start = time.perf_counter()
twin.{call}(**given)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def project(folder, settings):
    rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(settings, sort_keys=False))
    return folder


def demo_settings():
    return yaml.safe_load((REPOSITORY / "config.yaml").read_text())


def demo(root, sizes):
    def lines():
        for effort, target in (("quick", "90 s"), ("standard", "360 s")):
            folder = project(root / effort, demo_settings() | {"effort": effort})
            yield f"The demo at `{effort}`", target, watched(SNAKEMAKE, folder)
        yield "Again, with nothing to do", "3 s", watched(SNAKEMAKE, folder)
        yield "`omoptwin --help`", "0.3 s", f"{watched([OMOPTWIN, '--help'], folder).seconds:.2f} s"

    show("The demo, with its seven studies", ["Run", "Target", "Measured"], lines())


def sized(root, size):
    """One study of each kind. The trial grows with the hospital."""
    settings, rng = demo_settings(), np.random.default_rng(size)
    settings["source"]["demo"]["patients"] = size * PATIENTS
    settings["studies"] = {name: settings["studies"][name] for name in STUDIES}
    settings["studies"]["trial"]["data"] = "trial.parquet"
    folder, older = project(root / f"size-{size}", settings), TRIALS["older_trial"]
    trial = run_trial(draw_patients(older, size * older.patients, rng), rng)
    trial.write_parquet(folder / "trial.parquet")
    return folder


def jobs(folder):
    """From the logs: each job as Snakemake ran it, and its step as a Python function."""
    for log in sorted((folder / "results/logs").rglob("*.log")):
        name, text = str(log.relative_to(folder / "results/logs").with_suffix("")), log.read_text()
        seconds, megabytes = map(float, re.search(r"job took (\S+) s and (\d+) MB", text).groups())
        if "publish" not in name:
            step = re.search(r"step took (\S+) s", text)
            yield (
                name,
                f"{seconds:.1f} s, {megabytes / 1024:.2f} GB",
                f"{float(step[1]):.1f} s" if step else "",
            )


def calls(folder, size):
    """Each call from the command line, with its start; and in Python, on a loaded study."""
    for call, studies in CALLS.items():
        for study, cohort in studies.items():
            options, given = ["--n", str(size * ROWS)], f"dict(n={size * ROWS})"
            if cohort:
                rows = pl.read_parquet(folder / f"results/cohorts/{cohort}.parquet")
                rows.head(size * ROWS).write_parquet(folder / "new.parquet")
                options, given = (
                    ["--input", "new.parquet"],
                    "dict(input=pl.read_parquet('new.parquet'))",
                )
            cost = watched([OMOPTWIN, call, study, *options, "--output", "out.parquet"], folder)
            script = IN_PYTHON.format(study=study, call=call, given=given)
            printed = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True)
            seconds, peak = map(float, printed.split())
            yield (
                f"{study}/{call}",
                f"{cost.seconds:.1f} s, {cost.gigabytes:.2f} GB",
                f"{seconds:.2f} s, {peak:.2f} GB",
            )


def stages(root, sizes):
    for size in sizes:
        folder, title = sized(root, size), f"{size * PATIENTS:,} patients"
        commands = {
            "`omoptwin check`, from nothing": [OMOPTWIN, "check"],
            "`snakemake`, from there": SNAKEMAKE,
            "`omoptwin run`, with nothing to do": [OMOPTWIN, "run"],
        }
        show(title, ["Command", "Measured"], ((n, watched(c, folder)) for n, c in commands.items()))
        show(f"{title}, by stage", ["Stage", "Snakemake job", "Python step"], jobs(folder))
        header = ["Call", "Command line (target: 4 s when small)", "Python"]
        show(f"{size * ROWS:,} rows, or new patients", header, calls(folder, size))


if __name__ == "__main__":
    parts = {"demo": demo, "stages": stages}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--folder", type=Path)
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        for part in given.parts:
            parts[part]((given.folder or Path(scratch)).resolve(), given.sizes)
