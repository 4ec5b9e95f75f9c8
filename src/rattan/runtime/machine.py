"""Choosing the device, the number format and the threads."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

from rattan.errors import RattanError
from rattan.runtime.nested import Nested, map_tensors
from rattan.settings.schema import MachineSettings, Precision


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: Precision
    threads: int

    @classmethod
    def choose(cls, settings: MachineSettings) -> Self:
        device = _choose_device(settings.device)
        precision = (
            _fastest_precision(device) if settings.precision == "auto" else settings.precision
        )
        if precision == "int8" and device.type != "cpu":
            raise RattanError("precision int8 runs on the CPU only: add --device cpu")
        return cls(device, precision, settings.threads or torch.get_num_threads())

    @property
    def dtype(self) -> torch.dtype:
        """The type of a product's operands."""
        return getattr(torch, self.precision)  # type: ignore[no-any-return]

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    def __str__(self) -> str:
        place = torch.cuda.get_device_name(self.device) if self.is_cuda else self.device.type
        threads = f" ({self.threads} threads)" if self.device.type == "cpu" else ""
        return f"{place}{threads}, {self.precision}"

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Apply the thread limit and select the GPU, for this block only."""
        _keep_freed_memory()
        threads_before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with torch.cuda.device(self.device if self.is_cuda else -1):
                yield
        finally:
            torch.set_num_threads(threads_before)

    def receive(self, nested: Nested) -> Nested:
        """Copy tensors to the device without waiting for the work already queued there."""
        if self.is_cuda:
            nested = map_tensors(Tensor.pin_memory, nested)
        return map_tensors(lambda part: part.to(self.device, non_blocking=self.is_cuda), nested)


def precise(tensor: Tensor) -> Tensor:
    """At least float32, as states and softmaxes need."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def _choose_device(name: str) -> torch.device:
    has_mps = torch.backends.mps.is_available()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
    device = torch.device(name)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(has_mps)}
    if (device.index or 0) >= counts[device.type]:
        raise RattanError(f"PyTorch finds no device {name} here: use --device auto")
    return device


def _fastest_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
    # Without these instructions bfloat16 is emulated, and slower than float32.
    features = torch.cpu.get_capabilities()
    is_native = features.get("avx512_bf16") or features.get("amx_bf16")
    return "bfloat16" if device.type == "cpu" and is_native else "float32"


@cache
def _keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it unmaps them, and each batch faults them in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mapped_blocks = -1, -4  # The options' numbers in malloc.h.
        ctypes.CDLL(None).mallopt(trim_threshold, 1 << 30)
        ctypes.CDLL(None).mallopt(most_mapped_blocks, 0)


def limit_kept_kernels() -> None:
    """oneDNN and its wrapper keep a kernel for each shape. The usual 1,024 take up to 600 MB.

    They read the limit at their first product, so a later call does nothing.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "128")
