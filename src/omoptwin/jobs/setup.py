"""What the main Snakemake process does before it starts any job."""

import fcntl
import os
import sys
from pathlib import Path

from omoptwin.jobs.logs import take_failures
from omoptwin.jobs.places import OWN, PACKAGE


def claim_folder() -> None:
    """Unlike Snakemake's own lock, this one ends with the process, however that ends."""
    PACKAGE.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(OWN / "lock", os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit("Error: another run is working in this folder. Wait for it to end.")
    link = PACKAGE / "omoptwin"
    link.unlink(missing_ok=True)
    link.symlink_to(Path(__file__).resolve().parents[1])
    take_failures()
