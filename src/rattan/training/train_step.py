"""One training step: forward, backward, all-reduce and update, compiled and captured if it can be.

Nothing in a step waits for the device, apart from the check of each new CUDA graph.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from rattan.data.batches import NO_PADDING, Batch, BatchSampler, PadMultiples, pad_batch
from rattan.data.encoded import EncodedCorpus
from rattan.display import Display
from rattan.errors import RattanError, RattanWarning, first_line
from rattan.models.network import Network
from rattan.runtime import compilation
from rattan.runtime.cuda_graphs import CudaGraphCache, restore_state
from rattan.runtime.distributed import DataParallel
from rattan.runtime.linear import set_precision
from rattan.runtime.machine import Machine
from rattan.runtime.traced_scan import suits_tracing
from rattan.storage.model_folder import SIDES, Record
from rattan.syntax.schedules import Integers
from rattan.training.lora import LowRankAdaptation
from rattan.training.loss import batch_losses
from rattan.training.optim.optimizer import Optimizer

Result = TypeVar("Result")

CUDA_GRAPH_PADDING = PadMultiples(source=8, target=4, rows=8, fixed_steps=True)

# Target tokens of training, and minutes, from which a first, uncached compilation repays its wait.
_TOKENS_WORTH_COMPILING = 4_000_000
_CPU_MINUTES_WORTH_COMPILING, _GPU_MINUTES_WORTH_COMPILING = 10, 4
# These come first, so that a run shows at once that it works, and a false start never waits.
_TOKENS_BEFORE_COMPILING = 40_000
_ROWS_TO_COMPILE = 128


class Totals(NamedTuple):
    """Sums over the updates since the last report."""

    loss: float
    tokens: float
    gradient_norm: float
    updates: float
    skipped: float


class TrainStep:
    def __init__(
        self,
        network: Network,
        corpus: EncodedCorpus,
        machine: Machine,
        parallel: DataParallel,
        display: Display,
        inherited: tuple[int, int] = (0, 0),
    ) -> None:
        """inherited: the sizes of any parent's vocabularies"""
        self._adaptation = None
        if network.settings.lora_rank:
            self._adaptation = LowRankAdaptation(network, inherited, corpus, machine)
            network, corpus = self._adaptation.network, self._adaptation.corpus
        self.network = network.to(machine.device).train()
        set_precision(network, machine.dtype)
        self.sampler = BatchSampler(corpus, network.settings)
        self.optimizer = Optimizer(network, machine)
        self.compile_from: int | None = None
        self.is_compiled = False
        self._corpus, self._machine, self._parallel = corpus, machine, parallel
        self._display = display
        self._padding = CUDA_GRAPH_PADDING if machine.is_cuda else NO_PADDING
        self._max_micro_batch_tokens = math.inf
        zeros = self.optimizer.gradient.new_zeros
        self._skipped_in_a_row, self._totals = zeros(()), zeros(len(Totals._fields))
        self._loss_and_tokens, self._sentences = zeros(2), zeros(()) + 1
        sides = SIDES if network.settings.freeze_embeddings else ()
        self._tables = {side: getattr(network, f"{side}_embedding").weight for side in sides}
        self.trainable_rows = {side: zeros(len(one), 1) + 1 for side, one in self._tables.items()}
        """For each side, if some embeddings are frozen, a column that is 0 at those."""
        self._accumulated = self.optimizer.gradient, self._loss_and_tokens
        self._written = [*self._accumulated, *network.buffers()]
        # A shape is captured at its second call, so that the first updates do not wait for graphs.
        self._graphs = CudaGraphCache(self._backward, machine, written=self._written, eager_calls=2)

    def __call__(self, step: int, time_spent: float = 0.0) -> None:
        """time_spent: the share of the time limit that has gone, if there is one"""
        if self.compile_from is not None and step >= self.compile_from:
            self._compile()
        self.accumulate(step)
        self._parallel.all_reduce(self._accumulated)
        self.update(step, time_spent)

    @property
    def will_compile(self) -> bool:
        return self.compile_from is not None

    def accumulate(self, step: int) -> None:
        """Add up the gradients of this rank's share of the step's batches."""
        while not self._compiled_or_eager(
            partial(self._try_to_accumulate, step), undo=self._zero_grad
        ):
            self._zero_grad()

    def update(self, step: int, time_spent: float = 0.0) -> None:
        for side, table in self._tables.items():
            table.grad.mul_(self.trainable_rows[side])
        norm, is_finite = self.optimizer.step(
            step, self._loss_and_tokens[0], time_spent, self._compiled_or_eager
        )
        sums = torch.cat([self._loss_and_tokens, torch.stack([norm, is_finite])])
        self._totals += torch.cat([sums.where(is_finite > 0, 0), 1 - is_finite[None]])
        self._loss_and_tokens.zero_()
        self._skipped_in_a_row.add_(1).mul_(1 - is_finite)

    @contextmanager
    def averaged_network(self) -> Iterator[Network]:
        """The model as it would be kept, for the length of a block."""
        with self.optimizer.averaged():
            yield self._adaptation.merged() if self._adaptation else self.network

    def state_dict(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs, the network's parameters among them."""
        return {
            **{f"weights.{name}": value.data for name, value in self.network.learnt().items()},
            **self.optimizer.state_dict(),
            **{f"are_free.{side}": column for side, column in self.trainable_rows.items()},
            "skipped_in_a_row": self._skipped_in_a_row,
            "totals": self._totals,
        }

    def take_totals(self) -> Totals:
        """Wait for the device, read the totals and start them afresh."""
        totals = Totals(*self._totals.tolist())
        self._totals.zero_()
        return totals

    def skipped_in_a_row(self) -> int:
        return int(self._skipped_in_a_row)

    def plan_compilation(self, steps_done: int, previous: Record | None) -> None:
        """A resumed run compiles from the same step as before, and so rounds alike."""
        settings, tokens = self.network.settings, self.sampler.tokens_per_step
        is_cuda = self._machine.is_cuda
        minutes = _GPU_MINUTES_WORTH_COMPILING if is_cuda else _CPU_MINUTES_WORTH_COMPILING
        if settings.compile != "auto":
            self.compile_from = 0 if settings.compile == "on" else None
        elif previous and previous.compiled:
            self.compile_from = previous.compiled_from
        elif (
            not (previous and previous.settings.num_train_steps == settings.num_train_steps)
            and self._machine.device.type != "mps"
            and not (settings.lora_rank or self._is_traced_whole())
            and (settings.num_train_steps - steps_done) * tokens >= _TOKENS_WORTH_COMPILING
            and (settings.minutes or math.inf) >= minutes
        ):
            self.compile_from = steps_done + round(_TOKENS_BEFORE_COMPILING / tokens)

    def _is_traced_whole(self) -> bool:
        """Whether the JIT runs all the model's loops, which leaves the compiler little to gain."""
        network, settings = self.network, self.network.settings
        return (
            suits_tracing(network.decoder)
            and not (settings.has_transformer or settings.custom_encoder or network.encoder.reads)
            and settings.unit_type != "layer_norm_lstm"
        )

    def _try_to_accumulate(self, step: int) -> bool:
        """False if memory ran out, and smaller micro-batches are to be tried."""
        batches, (rank, ranks) = (
            self.sampler[step],
            (self._parallel.rank, self._parallel.world_size),
        )
        self._machine.seed(derive_seed(self.network.settings.random_seed, step + 1, rank))
        self._sentences.fill_(sum(map(len, batches)))
        backward = self._graphs if self.network.encoder.capturable else self._backward
        for pairs in self._micro_batches([batch[rank::ranks] for batch in batches]):
            try:
                backward(self._batch(pairs))
            except torch.OutOfMemoryError:
                if len(pairs) == 1:
                    raise RattanError(
                        "one sentence pair does not fit in the device's memory: lower "
                        "--src-max-len and --tgt-max-len, or --num-units"
                    ) from None
                tokens = min(self._max_micro_batch_tokens, self._tokens(pairs)) / 2
                self._max_micro_batch_tokens = tokens
                self._display.say(f"Out of memory: using micro-batches of {tokens:.0f} tokens.")
                self._graphs.reset()
                return False
        return True

    def _micro_batches(self, batches: Sequence[Integers]) -> list[Integers]:
        parts = []
        for pairs in filter(len, batches):
            count = math.ceil(self._tokens(pairs) / self._max_micro_batch_tokens)
            parts += np.array_split(pairs, min(len(pairs), max(1, count)))
        return parts

    def _tokens(self, pairs: Integers) -> int:
        return len(pairs) * int(sum(side.lengths[pairs].max() for side in self._corpus.sides))

    def _batch(self, pairs: Integers) -> Batch:
        return self._machine.to_device(pad_batch(self._corpus, pairs, self._padding))

    @torch.enable_grad()
    def _backward(self, batch: Batch) -> None:
        loss, objective = batch_losses(self.network, batch)
        (objective * self.optimizer.loss_scale / self._sentences).backward()
        self._loss_and_tokens += torch.stack([loss.detach(), batch.is_label.sum().to(loss.dtype)])

    def _zero_grad(self) -> None:
        for tensor in self._accumulated:
            tensor.zero_()

    def _compile(self) -> None:
        """By a trial step that changes nothing."""
        self._display.say("Compiling the model; this is slow only the first time.")
        self.compile_from, self.is_compiled = None, True
        self._graphs.reset()

        def trial(pairs: Integers) -> None:
            with restore_state([*self._written, self.optimizer.loss_scale], self._machine):
                self._graphs.eager(self._batch(pairs))
                # With a loss that is not finite, the update runs in full and leaves all as it was.
                self.optimizer.step(0, self._loss_and_tokens[0] * torch.nan)

        # Always the same batch: its shape guides the compiler, and so could change the rounding.
        pairs = self.sampler[0][0][:_ROWS_TO_COMPILE]
        while len(pairs):
            try:
                self._compiled_or_eager(partial(trial, pairs))
                break
            except torch.OutOfMemoryError:
                pairs = pairs[: len(pairs) // 2]

    def _compiled_or_eager(
        self, work: Callable[[], Result], undo: Callable[[], None] = lambda: None
    ) -> Result:
        """Compiled, if that is on. A new shape may be compiled again, so any call may fail."""
        if self.is_compiled:
            try:
                with compilation.compiling():
                    return work()
            except (torch.OutOfMemoryError, RattanError):
                raise
            except Exception as error:
                message = f"cannot compile here, so training goes on eagerly: {first_line(error)}"
                warnings.warn(message, RattanWarning, stacklevel=1)
            self.is_compiled = False
            self._graphs.reset()
            undo()
        return work()


def derive_seed(*numbers: int) -> int:
    """Each step has a seed of its own, so a checkpoint needs no generator's state."""
    return int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0])
