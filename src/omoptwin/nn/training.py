"""What every training loop needs: a device, its own random state, progress, a guard."""

import logging
from collections.abc import Iterator

import torch
from torch import Tensor

from omoptwin.errors import InputError
from omoptwin.nn.resume import Checkpoint

log = logging.getLogger("omoptwin.progress")


def generator(seed: int, device: str = "cpu") -> torch.Generator:
    """A random state of the model's own. Its `device` is where the model's tensors belong."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError("device: cuda, but torch finds no GPU here. Set device to auto or cpu.")
    return torch.Generator(device).manual_seed(seed)


def normal(rng: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=rng, device=rng.device)


def uniform(rng: torch.Generator, *shape: int) -> Tensor:
    return torch.rand(shape, generator=rng, device=rng.device)


def progress(task: str, total: int, *state: object) -> Iterator[int]:
    """`range(total)`, logged about twenty times. At a terminal the job runner draws it as a bar.

    Given its `state`, the loop can resume after a kill. That is all that it changes: generators,
    optimisers (which hold the weights), `Best`, modules, tensors, and lists of plain numbers.
    """
    every, checkpoint = max(total // 20, 1), Checkpoint(state)
    for index in range(checkpoint.resume(), total):
        yield index
        checkpoint.offer(done := index + 1)
        if done % every == 0 or done == total:
            log.info("%s: %d of %d", task, done, total)


def require_finite(losses: Tensor, task: str) -> None:
    """Reading a loss waits for the GPU, so call this once an epoch and not once a step."""
    if not torch.isfinite(losses).all():
        raise InputError(
            f"{task} stopped: its loss is no longer a finite number. "
            "Look for extreme values in the data, or try another seed."
        )
