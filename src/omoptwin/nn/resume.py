"""Lets a long training go on from its last checkpoint, to exactly the same result.

The job runner names a folder in `OMOPTWIN_CHECKPOINTS` that belongs to one job with one set of
inputs. The job then runs again from its start, and each loop skips what it had done.
"""

import itertools
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

VARIABLE = "OMOPTWIN_CHECKPOINTS"
SECONDS = 60.0
_loops = itertools.count()


def _captured(item: Any) -> Any:
    match item:
        case Tensor() | list():
            return item
        case torch.Generator():
            return item.get_state()
        case np.random.Generator():
            return item.bit_generator.state
        case nn.Module():
            return item.state_dict()
    return {name: value for name, value in vars(item).items() if isinstance(value, Tensor | int)}


@torch.no_grad()
def _restore(item: Any, saved: Any) -> None:
    match item:
        case Tensor():
            item.copy_(saved)
        case list():
            item[:] = saved
        case torch.Generator():
            item.set_state(saved)
        case np.random.Generator():
            item.bit_generator.state = saved
        case nn.Module():
            item.load_state_dict(saved)
        case _:
            for name, value in saved.items():
                if isinstance(value, Tensor):
                    # In place, as parameters are views of an optimiser's tensor.
                    getattr(item, name).copy_(value)
                else:
                    setattr(item, name, value)


class Checkpoint:
    """The saved state of one loop. Loops are told apart by their order, so they must not nest."""

    def __init__(self, state: Sequence[Any]) -> None:
        folder = os.environ.get(VARIABLE)
        self.path = Path(folder, f"{next(_loops)}.pt") if folder and state else None
        self.state, self.saved_at = state, time.monotonic()

    def resume(self) -> int:
        """The number of steps already done."""
        if not (self.path and self.path.exists()):
            return 0
        done, saved = torch.load(self.path, map_location="cpu", weights_only=True)
        for item, value in zip(self.state, saved, strict=True):
            _restore(item, value)
        return int(done)

    def offer(self, done: int) -> None:
        if self.path and time.monotonic() - self.saved_at >= SECONDS:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            partial = self.path.with_suffix(".partial")
            torch.save((done, [_captured(item) for item in self.state]), partial)
            partial.replace(self.path)
            self.saved_at = time.monotonic()
