"""From gradients to new weights: clipping, the update rule, loss scaling and the average."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rattan.runtime import compilation
from rattan.runtime.nested import map_tensors
from rattan.settings.schema import TrainingSettings
from rattan.training.optimisers import Optimiser, build_optimiser
from rattan.training.schedules import learning_rate

# Uncompiled on a CPU, the update's passes run over one piece at a time, which stays in the cache.
_CPU_PIECE = 1 << 17
# Parameters start at multiples of this, because GPU kernels are faster on aligned memory.
_ALIGNMENT = 64
# Polynomial-decay averaging (Shamir and Zhang 2013), whose window grows with the run. At 20, the
# last tenth of the updates has seven eighths of the weight.
_AVERAGE_RECENCY = 20
_FIRST_LOSS_SCALE, _LOSS_SCALE_GROWTH = 128.0, 2 ** (1 / 1000)


class _Arrays(NamedTuple):
    """All that an update changes: flat tensors of one length."""

    weights: Tensor
    gradient: Tensor
    moments: tuple[Tensor, ...]
    average: Tensor | None


class _Factors(NamedTuple):
    """The numbers of one update, as tensors on the device."""

    gate: Tensor
    gradient_scale: Tensor
    descent: Tensor
    average_share: Tensor


class Updater:
    """Makes the model's parameters, and their gradients, views of one flat tensor each."""

    def __init__(self, model: nn.Module, settings: TrainingSettings, *, scales_loss: bool) -> None:
        self._settings = settings
        self._optimiser = build_optimiser(settings)
        self._scales_loss = scales_loss
        weights, self.gradient = _flatten(model)
        moments = tuple(torch.zeros_like(weights) for _ in range(self._optimiser.moments))
        average = weights.clone() if settings.average_weights else None
        self._arrays = _Arrays(weights, self.gradient, moments, average)
        piece = _CPU_PIECE if weights.is_cpu else len(weights)
        self._pieces = [
            map_tensors(lambda array, start=start: array[start : start + piece], self._arrays)
            for start in range(0, len(weights), piece)
        ]
        self._updates = weights.new_zeros(())
        self.loss_scale = weights.new_tensor(_FIRST_LOSS_SCALE if scales_loss else 1)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a resumed run needs, apart from the weights."""
        state = {f"moment.{index}": moment for index, moment in enumerate(self._arrays.moments)}
        if self._arrays.average is not None:
            state["average"] = self._arrays.average
        return state | {"updates": self._updates, "loss_scale": self.loss_scale}

    def update(self, step: int, loss: Tensor) -> tuple[Tensor, Tensor]:
        """Apply the gradient, unless it or the `loss` is not finite, and clear it.

        Returns the gradient's norm before clipping, and 1 if it was applied or else 0.
        """
        squares = torch.stack([piece.gradient @ piece.gradient for piece in self._pieces])
        norm = squares.sum().sqrt() / self.loss_scale
        is_finite = (norm + loss).isfinite()
        gate = is_finite.to(norm.dtype)
        clip = self._settings.max_gradient_norm
        self._updates += gate
        rate_factor = self._optimiser.rate_factor(self._updates.clamp(min=1))
        factors = _Factors(
            gate=gate,
            gradient_scale=gate * ((clip / norm).clamp(max=1) if clip else 1) / self.loss_scale,
            descent=gate * -learning_rate(step, self._settings) * rate_factor,
            average_share=gate * (_AVERAGE_RECENCY / (step + _AVERAGE_RECENCY)),
        )
        if compilation.is_on():
            compilation.compiled(_apply)(self._optimiser, self._arrays, factors)
        else:
            for piece in self._pieces:
                _apply(self._optimiser, piece, factors)
        if self._scales_loss:
            self.loss_scale *= torch.where(is_finite, _LOSS_SCALE_GROWTH, 0.5)
        return norm, gate

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the model its average weights, if they are kept, for the length of a block."""
        weights, average = self._arrays.weights, self._arrays.average
        in_training = weights.clone()
        try:
            weights.copy_(weights if average is None else average)
            yield
        finally:
            weights.copy_(in_training)


def _apply(optimiser: Optimiser, arrays: _Arrays, factors: _Factors) -> None:
    gradient = arrays.gradient.mul_(factors.gradient_scale).nan_to_num_(0)
    direction = optimiser.direction(gradient, arrays.moments, factors.gate)
    arrays.weights.addcmul_(direction, factors.descent)
    if arrays.average is not None:
        arrays.average.lerp_(arrays.weights, factors.average_share)
    gradient.zero_()


def _flatten(model: nn.Module) -> tuple[Tensor, Tensor]:
    parameters = list(model.parameters())
    spans = [-(-parameter.numel() // _ALIGNMENT) * _ALIGNMENT for parameter in parameters]
    weights, gradients = (parameters[0].new_zeros(sum(spans)) for _ in range(2))
    for parameter, weight, gradient in zip(
        parameters, weights.split(spans), gradients.split(spans), strict=True
    ):
        parameter.data = weight[: parameter.numel()].view_as(parameter).copy_(parameter.data)
        parameter.grad = gradient[: parameter.numel()].view_as(parameter)
    return weights, gradients
