"""Choosing the device, the number format and the threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import torch
from torch import Tensor

from rattan.errors import RattanError
from rattan.runtime.memory import keep_freed_memory
from rattan.runtime.nested import Nested, map_tensors
from rattan.settings.schema import MachineSettings, Precision

Job = TypeVar("Job")
Result = TypeVar("Result")

# Python runs one thread at a time, and a worker needs it for about a tenth of its own.
_MOST_WORKERS = 6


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

    def for_search(self, wanted: Precision) -> Self:
        """Search needs no gradients, so `auto` may mean a coarser format than in training."""
        return (
            replace(self, precision=_fastest_for_search(self.device)) if wanted == "auto" else self
        )

    @property
    def workers(self) -> int:
        """How many jobs `map` runs at once."""
        if self.device.type != "cpu":
            return 1
        return self.threads // -(-self.threads // _MOST_WORKERS)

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
        keep_freed_memory()
        threads_before = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        try:
            with torch.cuda.device(self.device if self.is_cuda else -1):
                yield
        finally:
            torch.set_num_threads(threads_before)

    def map(self, work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Cores that each have a job of their own never wait for each other, as they do in one."""
        workers = min(self.workers, len(jobs))
        with self.in_use():
            if workers <= 1:
                return [work(job) for job in jobs]

            def take_share_of_cores() -> None:
                # A thread's first call of PyTorch sets its number of threads, and would undo ours.
                torch.get_num_threads()
                torch.set_num_threads(self.threads // workers)

            pool = ThreadPoolExecutor(workers, initializer=take_share_of_cores)
            try:
                return list(pool.map(work, jobs))
            finally:
                pool.shutdown(cancel_futures=True)

    def receive(self, nested: Nested) -> Nested:
        """Copy tensors to the device without waiting for the work already queued there."""
        if self.is_cuda:
            nested = map_tensors(Tensor.pin_memory, nested)
        return map_tensors(lambda part: part.to(self.device, non_blocking=self.is_cuda), nested)


def precise(tensor: Tensor) -> Tensor:
    """At least float32, as states and softmaxes need."""
    return tensor if tensor.dtype == torch.float64 else tensor.float()


def is_search_on_cpu(tensor: Tensor) -> bool:
    """Whether its values are at hand, and neither autograd nor a tracer needs to see their use."""
    return not torch.is_grad_enabled() and tensor.is_cpu and not torch.compiler.is_compiling()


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
    is_native = processor_has("avx512_bf16", "amx_bf16")
    return "bfloat16" if device.type == "cpu" and is_native else "float32"


def _fastest_for_search(device: torch.device) -> Precision:
    return "int8" if device.type == "cpu" and processor_has("avx2") else _fastest_precision(device)


def processor_has(*features: str) -> bool:
    """Any of them."""
    return any(map(torch.cpu.get_capabilities().get, features))
