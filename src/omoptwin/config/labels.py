"""Settings of a `labels` study."""

from typing import Literal

from pydantic import Field

from omoptwin.config.patients import Patients


class Labels(Patients):
    """Can we classify everyone with few labelled charts?"""

    kind: Literal["labels"]
    """The kind of study."""
    label: str
    """The column of the class, of which there may be several. An empty cell is unlabelled."""
    neighbours: int = Field(30, ge=2, le=100)
    """How many nearest neighbours each patient has in the graph."""

    def roles(self) -> list[str]:
        return [*super().roles(), self.label]
