"""Starts the packaged workflow on the project in the current folder."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel carries the workflow inside the package; a checkout has it at the top.
WORKFLOW = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[1]


def run_workflow(arguments: Sequence[str]) -> int:
    """Snakemake's exit status. Of two `--cores`, it takes the later, which is the user's."""
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile")]
    return subprocess.call([*snakemake, "--cores", "all", *arguments])
