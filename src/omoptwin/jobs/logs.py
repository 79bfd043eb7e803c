"""A job's log, its progress bar, and the note through which its failure reaches the console."""

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omoptwin.jobs.places import LOGS


class _Bar(logging.Handler):
    """Draws the progress records of `nn.training.progress`."""

    def __init__(self) -> None:
        super().__init__()
        self.bars: dict[str, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        assert isinstance(record.args, tuple)
        task, done, total = record.args
        bar = self.bars.get(str(task)) or tqdm(desc=task, total=total, leave=False, mininterval=0)
        self.bars[str(task)] = bar
        bar.update(done - bar.n)
        if done == total:
            self.bars.pop(str(task)).close()


def start_log(path: Path) -> None:
    logging.basicConfig(filename=path, filemode="w", format="%(asctime)s %(message)s")
    logging.getLogger("omoptwin").setLevel(logging.INFO)
    logging.captureWarnings(True)
    if sys.stderr.isatty():
        logging.getLogger("omoptwin.progress").addHandler(_Bar())


def record_failure(log: Path, spec: Mapping[str, Any], cause: str) -> None:
    subject = f"{spec['subject']}: " if "subject" in spec else ""
    try:
        log.with_suffix(".error").write_text(f"Error: {subject}{cause}")
    except OSError:
        print(f"Error: {subject}{cause}", file=sys.stderr)


def take_failures() -> list[str]:
    """The causes that jobs have recorded, each once. Their notes are removed."""
    causes = []
    for note in sorted(LOGS.glob("**/*.error")):
        causes.append(note.read_text())
        note.unlink()
    return list(dict.fromkeys(causes))
