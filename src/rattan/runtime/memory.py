"""Memory: having the allocator reuse it, and making do when a GPU's runs out."""

import ctypes
import mmap
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

from rattan.errors import RattanError
from rattan.syntax.schedules import Integers

Result = TypeVar("Result")

# The options' numbers in malloc.h.
_TRIM_THRESHOLD, _MOST_MAPPED_BLOCKS, _MOST_ARENAS = -1, -4, -8
_RESERVED_BYTES = 1536 << 20


def in_parts(
    work: Callable[[Integers], list[Result]],
    indices: Integers,
    setting: str = "--beam-width or --tgt-max-len-infer",
) -> list[Result]:
    """`work(indices)` or, if the device has no room for that, its results for each half in turn."""
    try:
        return work(indices)
    except torch.OutOfMemoryError:
        if len(indices) == 1:
            raise RattanError(
                f"one sentence does not fit in the device's memory: lower {setting}"
            ) from None
    # Only out here has the exception let go of the tensors of the failed attempt.
    half = len(indices) // 2
    return in_parts(work, indices[:half], setting) + in_parts(work, indices[half:], setting)


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it unmaps them, and each batch faults them in."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for option, value in (_TRIM_THRESHOLD, 2**31 - 1), (_MOST_MAPPED_BLOCKS, 0), (_MOST_ARENAS, 1):
        libc.mallopt(option, value)
    # Later blocks are cut from this one, and so get huge pages. Untouched, it takes no memory.
    libc.malloc.restype = ctypes.c_void_p
    if start := libc.malloc(ctypes.c_size_t(_RESERVED_BYTES)):
        first_page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(_RESERVED_BYTES), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(start))


def limit_kept_kernels() -> None:
    """oneDNN and its wrapper keep a kernel for each shape. The usual 1,024 take up to 600 MB.

    They read the limit at their first product, so a later call does nothing.
    """
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "128")
