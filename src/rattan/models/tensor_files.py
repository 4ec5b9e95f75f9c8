"""Tensors on disk, as safetensors with a JSON note in the header."""

import json
import shutil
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
        # safetensors drafts under a random name, which after a kill only its place would identify.
        scratch = draft.with_name(".safetensors.partial")
        scratch.mkdir(exist_ok=True)
        try:
            safetensors.torch.save_file(on_cpu, scratch / path.name, header)
            (scratch / path.name).replace(draft)
        except SafetensorError as error:
            raise RattanError(f"cannot write {path}: {error}") from error
        finally:
            shutil.rmtree(scratch)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """They are mapped, and Windows cannot replace a file while it is: copy any that are kept."""
    with reading(path):
        return safetensors.torch.load_file(path)
