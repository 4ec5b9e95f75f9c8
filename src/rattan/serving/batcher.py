"""One thread runs the models. Whatever arrives while it is busy goes into its next batch."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

MOST_WAITING_REQUESTS, MOST_WAITING_CHARACTERS = 512, 1_000_000

_PAUSE, _MOST_PAUSES = 0.004, 10

Work = Callable[[list[str]], Sequence[Any]]


class _Job(NamedTuple):
    key: Hashable
    work: Work
    lines: list[str]
    answer: asyncio.Future[Sequence[Any]]


class Batcher:
    def __init__(self) -> None:
        self._waiting: list[_Job] = []
        self._thread = ThreadPoolExecutor(1)
        self._worker: asyncio.Task[None] | None = None

    async def run(self, key: Hashable, work: Work, lines: list[str]) -> Sequence[Any]:
        """`work(lines)`, a result a line. Requests with the same `key` must have the same work."""
        characters = sum(len(line) for job in self._waiting for line in job.lines)
        if len(self._waiting) >= MOST_WAITING_REQUESTS or characters >= MOST_WAITING_CHARACTERS:
            raise HTTPException(429, "the queue is full: try again shortly", {"Retry-After": "1"})
        job = _Job(key, work, lines, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await job.answer

    async def _work(self) -> None:
        while self._waiting:
            await self._gather_stragglers()
            key = self._waiting[0].key
            jobs = [job for job in self._waiting if job.key == key]
            self._waiting = [job for job in self._waiting if job.key != key]
            await self._answer(jobs)

    async def _gather_stragglers(self) -> None:
        """Clients that were answered together come back together, so wait while they come."""
        count = 1
        for _ in range(_MOST_PAUSES):
            if len(self._waiting) <= count:
                return
            count = len(self._waiting)
            await asyncio.sleep(_PAUSE)

    async def _answer(self, jobs: list[_Job]) -> None:
        lines = [line for job in jobs for line in job.lines]
        try:
            results = await asyncio.wrap_future(self._thread.submit(jobs[0].work, lines))
        except Exception as error:
            # One request's fault must not fail the others.
            for job in jobs:
                if len(jobs) > 1:
                    await self._answer([job])
                elif not job.answer.done():
                    job.answer.set_exception(error)
            return
        for job in jobs:
            own, results = results[: len(job.lines)], results[len(job.lines) :]
            if not job.answer.done():
                job.answer.set_result(own)
