"""From a step's number to its update: this process's share of the batches, in parts that fit."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch

from rattan.data.batches import BatchOrder, pad_batch
from rattan.data.encoded import EncodedCorpus
from rattan.errors import RattanError
from rattan.runtime.team import Team
from rattan.syntax.schedules import Integers
from rattan.training.learner import Learner, seed_from

_ROWS_TO_COMPILE = 128


class Stepper:
    def __init__(
        self, corpus: EncodedCorpus, learner: Learner, team: Team, say: Callable[[str], None]
    ) -> None:
        self.learner = learner
        self.order = BatchOrder(corpus, learner.network.settings)
        self._corpus = corpus
        self._team = team
        self._say = say
        self._most_tokens = math.inf

    def compile(self) -> bool:
        """Whether it worked."""
        self._say("Compiling the model; this is slow only the first time.")
        # Always the same batch: its shape guides the compiler, and so could change the rounding.
        pairs = self.order[0][0][:_ROWS_TO_COMPILE]
        if failure := self._compile_on(pairs):
            self._say(f"Cannot compile here, so training will be a little slower: {failure}")
        return failure is None

    def _compile_on(self, pairs: Integers) -> str | None:
        with suppress(torch.OutOfMemoryError):
            return self.learner.compile(pad_batch(self._corpus, pairs, self.learner.grid))
        return self._compile_on(pairs[: len(pairs) // 2]) if len(pairs) > 1 else "out of memory"

    def step(self, step: int, time_spent: float) -> None:
        """time_spent: the share of the time limit that has gone, if there is one."""
        batches, team = self.order[step], self._team
        shares = [batch[team.rank :: team.size] for batch in batches if len(batch) > team.rank]
        while not self._accumulate(shares, step, sentences=sum(map(len, batches))):
            self.learner.forget_gradients()
        team.add_up(*self.learner.accumulated)
        self.learner.update(step, time_spent)

    def _accumulate(self, shares: list[Integers], step: int, sentences: int) -> bool:
        """False if memory ran out, and smaller parts are to be tried."""
        seed_from(self.learner.network.settings.random_seed, step + 1, self._team.rank)
        for share in shares:
            parts = min(len(share), max(1, math.ceil(self._tokens(share) / self._most_tokens)))
            for part in np.array_split(share, parts):
                try:
                    self.learner.accumulate(
                        pad_batch(self._corpus, part, self.learner.grid), sentences
                    )
                except torch.OutOfMemoryError:
                    if len(part) == 1:
                        raise RattanError(
                            "one sentence pair does not fit in the device's memory: lower "
                            "--src-max-len and --tgt-max-len, or --num-units"
                        ) from None
                    self._most_tokens = min(self._most_tokens, self._tokens(part)) / 2
                    self._say(
                        f"Out of memory: batches now go in parts of {self._most_tokens:.0f} tokens."
                    )
                    return False
        return True

    def _tokens(self, pairs: Integers) -> int:
        sides = self._corpus.source, self._corpus.target
        return len(pairs) * int(sum(side.lengths[pairs].max() for side in sides))
