"""Tensors on disk, as safetensors with a JSON note in the header."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from rattan.errors import RattanError
from rattan.files import atomic_path
from rattan.models.folder import reading


def write_tensors(path: Path, tensors: dict[str, Tensor], notes: Mapping[str, Any]) -> None:
    on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    # One key, because safetensors orders several at random and equal runs should give equal files.
    header = {"rattan": json.dumps(notes)}
    with atomic_path(path) as draft:
        try:
            safetensors.torch.save_file(on_cpu, draft, header)
        except SafetensorError as error:
            raise RattanError(f"cannot write {path}: {error}") from error


def read_tensors(path: Path) -> dict[str, Tensor]:
    """They are mapped, and Windows cannot replace a file while it is: copy any that are kept."""
    with reading(path):
        return safetensors.torch.load_file(path)
