"""A few threads run the models. What arrives while they are busy goes into their next batches."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException

MOST_WAITING_REQUESTS, MOST_WAITING_CHARACTERS = 512, 1_000_000

_PAUSE_PER_ANSWER, _MOST_PAUSES = 0.0003, 30

ON_ALL_CORES = ThreadPoolExecutor(1)
"""Each thread that has used all the cores keeps a pool of threads, and OpenMP slows by half once
those outnumber the cores. So only this one does."""

Work = Callable[[list[str], bool], Sequence[Any]]
"""From lines, and whether other workers need cores too, to a result for each line."""


class _Job(NamedTuple):
    key: Hashable
    work: Work
    lines: list[str]
    characters: int
    answer: asyncio.Future[Sequence[Any]]


class Batcher:
    def __init__(self, workers: int) -> None:
        self._waiting: list[_Job] = []
        self._in_hand = 0
        self._most_workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._workers: list[asyncio.Task[None]] = []

    async def run(self, key: Hashable, work: Work, lines: list[str]) -> Sequence[Any]:
        """Requests with the same `key` must have the same work."""
        characters = sum(job.characters for job in self._waiting)
        if len(self._waiting) >= MOST_WAITING_REQUESTS or characters >= MOST_WAITING_CHARACTERS:
            raise HTTPException(429, "the queue is full: try again shortly", {"Retry-After": "1"})
        job = _Job(
            key, work, lines, sum(map(len, lines)), asyncio.get_running_loop().create_future()
        )
        self._waiting.append(job)
        self._workers = [worker for worker in self._workers if not worker.done()]
        if len(self._workers) < self._most_workers:
            self._workers.append(asyncio.create_task(self._work()))
        return await job.answer

    async def _work(self) -> None:
        while self._waiting:
            jobs = self._take()
            self._in_hand += len(jobs)
            await self._answer(jobs)
            self._in_hand -= len(jobs)
            if len(jobs) > 1:
                # Clients that are answered together come back together.
                await asyncio.sleep(_PAUSE_PER_ANSWER * min(len(jobs), _MOST_PAUSES))

    def _take(self) -> list[_Job]:
        """The oldest and those nearest to it in length, up to a share of all."""
        oldest = self._waiting[0]
        alike = [job for job in self._waiting if job.key == oldest.key]
        alike.sort(key=lambda job: abs(job.characters - oldest.characters))
        # More shares than workers leave some waiting, so that there is always a choice of lengths.
        shares = 2 * self._most_workers - 1
        taken = alike[: -(-(len(self._waiting) + self._in_hand) // shares)]
        answers = {job.answer for job in taken}
        self._waiting = [job for job in self._waiting if job.answer not in answers]
        return taken

    async def _answer(self, jobs: list[_Job]) -> None:
        lines = [line for job in jobs for line in job.lines]
        is_sharing = self._in_hand > len(jobs) or bool(self._waiting)
        try:
            threads = self._threads if is_sharing and self._most_workers > 1 else ON_ALL_CORES
            results = await asyncio.wrap_future(threads.submit(jobs[0].work, lines, is_sharing))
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
