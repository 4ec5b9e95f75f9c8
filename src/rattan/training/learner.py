"""One training step: gradients from a batch, then an update. Nothing here waits for the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rattan.data.batches import TIGHT, Batch, Grid
from rattan.models.network import Network
from rattan.runtime import compilation
from rattan.runtime.graphs import Replayer, rehearsal
from rattan.runtime.linear import set_precision
from rattan.runtime.machine import Machine
from rattan.training.loss import summed_cross_entropy
from rattan.training.optimisers import build_optimiser
from rattan.training.schedules import learning_rate

GRAPH_GRID = Grid(source=8, target=4, rows=8, fixed_steps=True)

# On a CPU the update's passes run over one piece at a time, which stays in the cache.
_CPU_PIECE = 1 << 18
# Parameters start at multiples of this, because GPU kernels are faster on aligned memory.
_ALIGNMENT = 64
# Polynomial-decay averaging (Shamir and Zhang 2013), whose window grows with the run. At 20, the
# last tenth of the updates has seven eighths of the weight.
_AVERAGE_RECENCY = 20
_FIRST_LOSS_SCALE, _LOSS_SCALE_GROWTH = 128.0, 2 ** (1 / 1000)


class Totals(NamedTuple):
    """Sums over the updates since the last report."""

    loss: float
    tokens: float
    gradient_norm: float
    updates: float
    skipped: float


class Learner:
    """Holds the weights, and their gradients, as views of one flat tensor each."""

    def __init__(self, network: Network, machine: Machine) -> None:
        self.network = network.to(machine.device).train()
        set_precision(network, machine.dtype)
        self.machine = machine
        self.grid = GRAPH_GRID if machine.is_cuda else TIGHT
        self.is_compiled = False
        self._settings = network.settings
        self._optimiser = build_optimiser(network.settings)
        self._weights, self._gradients = _flatten(network)
        self._moments = self._weights.new_zeros(self._optimiser.moments, len(self._weights))
        self._average = (
            self._weights.clone() if self._settings.average_weights else self._weights[:0]
        )
        self._updates = self._weights.new_zeros(())
        self._skipped_in_a_row = self._weights.new_zeros(())
        self._scales_loss = machine.dtype == torch.float16
        self._loss_scale = self._weights.new_tensor(_FIRST_LOSS_SCALE if self._scales_loss else 1)
        self._totals = self._weights.new_zeros(len(Totals._fields))
        self._batch_loss = self._weights.new_zeros(2)
        self._written = [self._gradients, self._batch_loss, *network.buffers()]
        is_captured = machine.is_cuda and network.encoder.capturable
        self._backward = (
            Replayer(self._add_gradients, self._written) if is_captured else self._add_gradients
        )

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs, the network's parameters among them."""
        return {
            **{f"weights.{name}": value.data for name, value in self.network.learnt().items()},
            "moments": self._moments,
            "average": self._average,
            "updates": self._updates,
            "skipped_in_a_row": self._skipped_in_a_row,
            "loss_scale": self._loss_scale,
            "totals": self._totals,
        }

    def compile(self, batch: Batch) -> str | None:
        """Compile by a trial run that changes nothing. Gives the reason if that is impossible."""
        with rehearsal(self._written):
            failure = compilation.failure_of(
                lambda: self._add_gradients(self.machine.receive(batch))
            )
        self.is_compiled = failure is None
        return failure

    def step(self, batch: Batch, step: int) -> None:
        self.accumulate(batch, step)
        self.update(step)

    def accumulate(self, batch: Batch, step: int) -> None:
        """Add the gradient of the batch's loss per sentence."""
        seed_from(self._settings.random_seed, step + 1)
        with compilation.compiling(self.is_compiled):
            self._backward(self.machine.receive(batch))

    def update(self, step: int) -> None:
        """Clip and apply the gradient, unless it or the loss is not finite, and clear it."""
        piece = _CPU_PIECE if self._weights.is_cpu else len(self._weights)
        gradients = self._gradients.split(piece)
        norm = torch.stack([part @ part for part in gradients]).sum().sqrt() / self._loss_scale
        is_finite = (norm + self._batch_loss[0]).isfinite()
        gate = is_finite.to(norm.dtype)
        clip = self._settings.max_gradient_norm
        scale = ((clip / norm).clamp(max=1) if clip else 1) / self._loss_scale * gate
        self._updates += gate
        rate_factor = self._optimiser.rate_factor(self._updates.clamp(min=1))
        descent = gate * -learning_rate(step, self._settings) * rate_factor

        for weights, gradient, moments in zip(
            self._weights.split(piece), gradients, self._moments.split(piece, dim=1), strict=True
        ):
            gradient.mul_(scale).nan_to_num_(0)
            weights.addcmul_(self._optimiser.direction(gradient, moments, gate), descent)
            gradient.zero_()
        if self._settings.average_weights:
            self._average.lerp_(
                self._weights, gate * (_AVERAGE_RECENCY / (step + _AVERAGE_RECENCY))
            )

        sums = torch.cat([self._batch_loss, torch.stack([norm, gate])]).where(is_finite, 0)
        self._totals += torch.cat([sums, 1 - gate[None]])
        self._batch_loss.zero_()
        self._skipped_in_a_row.add_(1).mul_(1 - gate)
        if self._scales_loss:
            self._loss_scale *= torch.where(is_finite, _LOSS_SCALE_GROWTH, 0.5)

    @contextmanager
    def as_kept(self) -> Iterator[Network]:
        """The network with the weights that would be kept, which may be the average."""
        if not self._settings.average_weights:
            yield self.network
            return
        in_training = self._weights.clone()
        self._weights.copy_(self._average)
        try:
            yield self.network
        finally:
            self._weights.copy_(in_training)

    def take_totals(self) -> Totals:
        """Wait for the device, read the totals and start them afresh."""
        totals = Totals(*self._totals.tolist())
        self._totals.zero_()
        return totals

    def skipped_in_a_row(self) -> int:
        return int(self._skipped_in_a_row)

    def _add_gradients(self, batch: Batch) -> None:
        with torch.enable_grad():
            loss = batch_loss(self.network, batch)
            sentences = batch.is_label[0].sum()
            (loss * self._loss_scale / sentences).backward()
        self._batch_loss += torch.stack([loss.detach(), batch.is_label.sum().to(loss.dtype)])


def batch_loss(network: Network, batch: Batch) -> Tensor:
    """The cross-entropy summed over the batch's target tokens."""
    return summed_cross_entropy(
        network(batch), network.projection, batch.target[1:], batch.is_label
    )


def seed_from(*numbers: int) -> None:
    """Seed torch from the run's seed and the step, so that no generator's state need be saved."""
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]))


def _flatten(network: Network) -> tuple[Tensor, Tensor]:
    parameters = list(network.parameters())
    spans = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in parameters]
    weights, gradients = (parameters[0].new_zeros(sum(spans)) for _ in range(2))
    for parameter, weight, gradient in zip(
        parameters, weights.split(spans), gradients.split(spans), strict=True
    ):
        parameter.data = weight[: parameter.numel()].view_as(parameter).copy_(parameter.data)
        parameter.grad = gradient[: parameter.numel()].view_as(parameter)
    return weights, gradients
