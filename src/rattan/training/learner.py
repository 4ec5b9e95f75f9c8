"""One training step: gradients from a batch, then an update. Nothing here waits for the device."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rattan.data.batches import TIGHT, Batch, Grid
from rattan.models.folder import SIDES
from rattan.models.network import Network
from rattan.runtime import compilation
from rattan.runtime.graphs import Replayer, rehearsal
from rattan.runtime.linear import set_precision
from rattan.runtime.machine import Machine
from rattan.training.loss import smoothing_term, summed_cross_entropy
from rattan.training.updater import Updater

GRAPH_GRID = Grid(source=8, target=4, rows=8, fixed_steps=True)


class Totals(NamedTuple):
    """Sums over the updates since the last report."""

    loss: float
    tokens: float
    gradient_norm: float
    updates: float
    skipped: float


class Learner:
    def __init__(self, network: Network, machine: Machine) -> None:
        self.network = network.to(machine.device).train()
        set_precision(network, machine.dtype)
        self.machine = machine
        self.grid = GRAPH_GRID if machine.is_cuda else TIGHT
        self.is_compiled = False
        scales_loss = machine.dtype == torch.float16
        self._updater = Updater(network, scales_loss=scales_loss)
        zeros = self._updater.gradient.new_zeros
        self._skipped_in_a_row, self._totals = zeros(()), zeros(len(Totals._fields))
        self._loss_and_tokens = zeros(2)
        self._written = [self._updater.gradient, self._loss_and_tokens, *network.buffers()]
        sides = SIDES if network.settings.freeze_embeddings else ()
        self._tables = {side: getattr(network, f"{side}_embedding").weight for side in sides}
        self.are_free = {side: zeros(len(table), 1) + 1 for side, table in self._tables.items()}
        """For each side, if some embeddings are frozen, a column that is 0 at those."""
        self._sentences = zeros(()) + 1
        self._backward = self._replayed()

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs, the network's parameters among them."""
        return {
            **{f"weights.{name}": value.data for name, value in self.network.learnt().items()},
            **self._updater.state(),
            **{f"are_free.{side}": column for side, column in self.are_free.items()},
            "skipped_in_a_row": self._skipped_in_a_row,
            "totals": self._totals,
        }

    def compile(self, batch: Batch) -> str | None:
        """Compile by a trial step that changes nothing. Gives the reason if that is impossible."""

        def trial() -> None:
            self._add_gradients(self.machine.receive(batch))
            # With a loss that is not finite, the update runs in full and leaves all as it was.
            self._updater.update(0, self._loss_and_tokens[0] * torch.nan)

        # The uncompiled graphs go first, to give their memory to the trial.
        self._backward = self._replayed()
        with rehearsal([*self._written, self._updater.loss_scale]):
            failure = compilation.failure_of(trial)
        self.is_compiled = failure is None
        self._backward = self._replayed()
        return failure

    @property
    def accumulated(self) -> tuple[Tensor, Tensor]:
        """The sums over the batches since the last update."""
        return self._updater.gradient, self._loss_and_tokens

    def accumulate(self, batch: Batch, sentences: int) -> None:
        """Add the gradient of the batch's loss, over the `sentences` of the whole update."""
        self._sentences.fill_(sentences)
        with compilation.compiling(self.is_compiled):
            self._backward(self.machine.receive(batch))

    def forget_gradients(self) -> None:
        """After running out of memory. Any graphs go too, to give theirs back."""
        for tensor in self.accumulated:
            tensor.zero_()
        self._backward = self._replayed()

    def update(self, step: int, time_spent: float = 0.0) -> None:
        for side, table in self._tables.items():
            table.grad.mul_(self.are_free[side])
        with compilation.compiling(self.is_compiled):
            norm, gate = self._updater.update(step, self._loss_and_tokens[0], time_spent)
        sums = torch.cat([self._loss_and_tokens, torch.stack([norm, gate])]).where(gate > 0, 0)
        self._totals += torch.cat([sums, 1 - gate[None]])
        self._loss_and_tokens.zero_()
        self._skipped_in_a_row.add_(1).mul_(1 - gate)

    @contextmanager
    def as_kept(self) -> Iterator[Network]:
        """The network with the weights that would be kept, which may be the average."""
        with self._updater.averaged():
            yield self.network

    def take_totals(self) -> Totals:
        """Wait for the device, read the totals and start them afresh."""
        totals = Totals(*self._totals.tolist())
        self._totals.zero_()
        return totals

    def skipped_in_a_row(self) -> int:
        return int(self._skipped_in_a_row)

    def _replayed(self) -> Callable[[Batch], None]:
        if not (self.machine.is_cuda and self.network.encoder.capturable):
            return self._add_gradients
        # The first updates do not wait for captures, which compiling would throw away.
        return Replayer(self._add_gradients, self._written, patience=0 if self.is_compiled else 1)

    def _add_gradients(self, batch: Batch) -> None:
        with torch.enable_grad():
            network = self.network
            scored = (network(batch), network.projection, batch.target[1:], batch.is_label)
            objective = loss = summed_cross_entropy(*scored)
            if smoothing := network.settings.label_smoothing:
                objective = loss + smoothing * smoothing_term(*scored)
            (objective * self._updater.loss_scale / self._sentences).backward()
        self._loss_and_tokens += torch.stack([loss.detach(), batch.is_label.sum().to(loss.dtype)])


def batch_loss(network: Network, batch: Batch) -> Tensor:
    """The cross-entropy summed over the batch's target tokens."""
    return summed_cross_entropy(
        network(batch), network.projection, batch.target[1:], batch.is_label
    )


def seed_from(*numbers: int) -> None:
    """Seed torch from the run's seed and the step, so that no generator's state need be saved."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]))
