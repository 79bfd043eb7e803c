"""What a reader needs in order to repeat a report."""

import platform
from collections.abc import Sequence
from hashlib import sha256
from importlib.metadata import version

import yaml

from omoptwin.config.base import Run, Study
from omoptwin.version import VERSION

LIBRARIES = ("torch", "polars", "scikit-learn", "lifelines", "snakemake")


def provenance(
    study: Study, run: Run, min_cell_count: int, stamps: Sequence[str]
) -> dict[str, str]:
    settings = study.model_dump(
        mode="json", by_alias=True, exclude_defaults=True, exclude=set(study.NOT_FOR_SHARING)
    )
    versions = [f"omoptwin {VERSION}", *(f"{name} {version(name)}" for name in LIBRARIES)]
    return {
        "Settings, where not the defaults": yaml.safe_dump(
            settings, sort_keys=False, default_flow_style=None, allow_unicode=True
        ),
        "Run": ", ".join(f"{key}: {str(value).lower()}" for key, value in run),
        "Smallest count shown": str(min_cell_count),
        "Fingerprint of the source data used": sha256("".join(stamps).encode()).hexdigest()[:16],
        "Versions": ", ".join([*versions, f"Python {platform.python_version()}"]),
    }
