"""A model on disk: safetensors and JSON, which load anywhere and run no code."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from omoptwin.errors import InputError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    kind: str
    description: dict[str, Any]
    """JSON: the architecture and the encoding of the columns."""
    tensors: dict[str, NDArray[Any]]

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        header = {"format_version": FORMAT_VERSION, "kind": self.kind, "model": self.description}
        (folder / "model.json").write_text(json.dumps(header, indent=1))
        arrays = {name: np.array(array, order="C") for name, array in self.tensors.items()}
        (folder / "model.safetensors").write_bytes(save(arrays))

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            header = json.loads((folder / "model.json").read_text())
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(f"{folder} was saved by a later omoptwin. Upgrade to open it.")
            tensors = load((folder / "model.safetensors").read_bytes())
            return cls(header["kind"], header["model"], tensors)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} holds no trained model. Run `omoptwin run`.") from None
        except (ValueError, KeyError, SafetensorError):
            raise InputError(f"{folder} is damaged. Delete it and run `omoptwin run`.") from None
