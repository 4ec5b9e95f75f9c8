"""Tensors on disk, as safetensors with a JSON note in the header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from rattan.files import write_atomically
from rattan.models.folder import reading


def write_tensors(path: Path, tensors: dict[str, Tensor], notes: Mapping[str, Any]) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    # One key, because safetensors orders several at random and equal runs should give equal files.
    write_atomically(path, safetensors.torch.save(tensors, {"rattan": json.dumps(notes)}))


def read_tensors(path: Path) -> dict[str, Tensor]:
    with reading(path):
        # Not mapped, since Windows cannot replace a file while it is.
        return safetensors.torch.load(path.read_bytes())
