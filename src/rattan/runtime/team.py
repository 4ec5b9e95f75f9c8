"""The processes that `torchrun` starts for one run. The first leads, and the others help it."""

import atexit
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Self

import torch
from torch import Tensor, distributed

from rattan.errors import RattanError

# Helpers wait while the leader prepares a corpus. A process that dies is noticed at once.
_LONGEST_WAIT = timedelta(days=2)


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> Self:
        """A team of one, unless this process was started by `torchrun`."""
        if "LOCAL_RANK" not in os.environ or int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls()
        if not distributed.is_initialized():
            has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
            distributed.init_process_group(
                "cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_LONGEST_WAIT
            )
            atexit.register(distributed.destroy_process_group)
        return cls(distributed.get_rank(), distributed.get_world_size())

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def device(self, wanted: str) -> str:
        """Each process of a machine takes a GPU of its own."""
        if self.size > 1 and wanted in ("auto", "cuda") and torch.cuda.is_available():
            return f"cuda:{os.environ['LOCAL_RANK']}"
        return wanted

    def share(self, message: Any = None) -> Any:
        """The leader's message."""
        holder = [message]
        if self.size > 1:
            with _together():
                distributed.broadcast_object_list(holder, src=0, device=torch.device("cpu"))
        return holder[0]

    def copy_from_leader(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors if self.size > 1 else ():
            with _together():
                distributed.broadcast(tensor, src=0)

    def add_up(self, *tensors: Tensor) -> None:
        for tensor in tensors if self.size > 1 else ():
            with _together():
                distributed.all_reduce(tensor)


ALONE = Team()


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise RattanError(
            "lost touch with another process of this run; the same command resumes from the last "
            f"checkpoint ({str(error).splitlines()[0][:200]})"
        ) from error
