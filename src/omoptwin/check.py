"""`omoptwin check`: what the source holds and how many patients each study has."""

import subprocess
from pathlib import Path

import polars as pl

from omoptwin.cdm.unmapped import unmapped_rows
from omoptwin.config.load import load_project
from omoptwin.launch import snakemake_command
from omoptwin.sources.cdm import open_cdm
from omoptwin.sources.locate import DEMO_DATABASE, locate

WORK = Path("results/work")


def _print_counts(title: str, folder: Path) -> None:
    if not folder.is_dir():
        print(f"{title}: not ready")
        return
    steps = pl.read_parquet(folder / "attrition.parquet").filter(kind="remaining")
    ends = steps.group_by("flow", maintain_order=True).agg(pl.last("count"))
    print(f"{title}: {', '.join(f'{count:,} {flow}' for flow, count in ends.rows())}")


def check_project() -> int:
    """Runs the workflow up to training, so that a later run starts from there."""
    project = load_project([Path("config.yaml")])
    status = subprocess.call(snakemake_command(["--keep-going", "--quiet", "all", "--", "check"]))
    if project.source and (DEMO_DATABASE.exists() or not project.source.demo):
        with open_cdm(locate(project.source)) as cdm:
            print(f"Tables: {', '.join(sorted(cdm.tables()))}")
            print(f"Vocabulary: {cdm.vocabulary_version() or 'no version is recorded'}")
            for table, rows, unmapped in unmapped_rows(cdm).rows():
                print(f"Rows of {table}: {rows:,}, of which {unmapped / rows:.1%} have no concept")
    for name in project.cohorts:
        _print_counts(f"Cohort {name}", WORK / "cohort" / name)
    for name in project.studies:
        _print_counts(f"Study {name}", WORK / "context" / name)
    print("Mend the errors above, then check again." if status else "No problems found.")
    return status
