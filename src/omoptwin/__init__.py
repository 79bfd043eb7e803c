"""Simulated patients and predictions from an OMOP CDM database."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from omoptwin.studies.twin import Twin


def load(folder: str | Path) -> "Twin":
    """The trained study in a folder such as `results/studies/NAME`."""
    # Imported here, so that the command line and each job load only what they use.
    from omoptwin.studies import twin

    return twin.load(Path(folder))
