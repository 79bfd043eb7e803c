"""What a job is given."""

import json
import logging
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from omoptwin.config.base import Run


@dataclass(frozen=True)
class Job:
    """A job sees only the settings in its `spec`, which Snakemake compares between runs. So no
    job can depend on a setting whose change would not rerun it."""

    spec: dict[str, Any]
    input_paths: list[Path]
    outputs: list[Path]
    """Temporary names, which the runner renames once the job has succeeded."""

    def inputs(self, *stages: str) -> list[Path]:
        """The input folders under `results/work/STAGE`."""
        staged = (path for path in self.input_paths if path.parent.name in stages)
        return [path for path in staged if path.suffix != ".sha"]

    def input(self, stage: str) -> Path:
        (folder,) = self.inputs(stage)
        return folder

    @property
    def output(self) -> Path:
        (path,) = self.outputs
        return path

    @property
    def run(self) -> Run:
        return Run.model_validate(self.spec["run"])

    @property
    def study(self) -> Any:
        """The study's settings. Only this kind's code is imported, so only it can rerun the job."""
        kind = self.spec["kind"]
        settings = self.spec.get("study") or json.loads(
            (self.input("training") / "settings.json").read_text()
        )
        model = getattr(import_module(f"omoptwin.config.{kind}"), kind.capitalize())
        return model.model_validate(settings)

    def step(self, *arguments: Any) -> Any:
        """Calls the function of the study's package that the rule names."""
        module, _, function = self.spec["step"].partition(":")
        step, start = getattr(import_module(module), function), time.monotonic()
        result = step(*arguments)
        logging.getLogger(__name__).info("The step took %.2f s", time.monotonic() - start)
        return result
