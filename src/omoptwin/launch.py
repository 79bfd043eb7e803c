"""Starts the packaged workflow on the project in the current folder."""

import sys
from collections.abc import Sequence
from pathlib import Path

PACKAGE = Path(__file__).parent
# A wheel carries the workflow inside the package; a checkout has it at the top.
WORKFLOW = PACKAGE / "pipeline" if (PACKAGE / "pipeline").is_dir() else PACKAGE.parents[1]
PROFILES = WORKFLOW / "workflow" / "profiles"


def snakemake_command(arguments: Sequence[str]) -> list[str]:
    """Of two `--cores`, Snakemake takes the later, which is the user's.

    `--profile` also takes the name of a packaged profile, unless the project has such a folder.
    """
    words = list(arguments)
    for index, word in enumerate(words[1:], 1):
        if (
            words[index - 1] == "--profile"
            and not Path(word).exists()
            and (PROFILES / word).is_dir()
        ):
            words[index] = str(PROFILES / word)
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", str(WORKFLOW / "Snakefile")]
    # On a cluster, `all` would cap each job's threads at those of the login node.
    cores = [] if {"--profile", "--executor"} & set(words) else ["--cores", "all"]
    return [*snakemake, *cores, *words]
