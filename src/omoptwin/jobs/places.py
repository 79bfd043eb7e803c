"""Where a run keeps its own affairs, in the project's folder."""

from hashlib import sha256
from pathlib import Path

REPORTS = Path("results/reports")
LOGS = Path("results/logs")
CHECKPOINTS = Path("results/work/checkpoints")
OWN = Path(".snakemake/omoptwin")
FINGERPRINTS = OWN / "fingerprints"
"""Of each source table, as the run found it."""
PACKAGE = OWN / "package"
"""Holds a link to this package alone, from which jobs import it in any environment."""
OUTLINES = OWN / "outlines"


def short_hash(value: object) -> str:
    return sha256(repr(value).encode()).hexdigest()[:16]
