"""Where a run keeps its own affairs, in the project's folder."""

from pathlib import Path

LOGS = Path("results/logs")
CHECKPOINTS = Path("results/work/checkpoints")
OWN = Path(".snakemake/omoptwin")
FINGERPRINTS = OWN / "fingerprints"
"""Of each source table, as the run found it."""
PACKAGE = OWN / "package"
"""Holds a link to this package alone, from which jobs import it in any environment."""
OUTLINES = OWN / "outlines"
