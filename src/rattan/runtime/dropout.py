"""Dropout whose masks are drawn ahead of the loop, so that a step has no randomness of its own."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_LEVELS = 1 << 16


@dataclass(frozen=True)
class Dropout:
    rate: float

    def __call__(self, inputs: Tensor, training: bool) -> Tensor:
        """Draw and apply at once, outside a loop."""
        if not (training and self.rate):
            return inputs
        return self.apply(inputs, self.draw(inputs.shape, inputs.device))

    def draw(self, shape: tuple[int, ...], device: torch.device) -> Tensor:
        """1 where an element is kept, as bytes: a CPU turns booleans into floats slowly."""
        if device.type != "cpu":
            return (torch.rand(shape, device=device) >= self.rate).view(torch.uint8)
        # Four 16-bit draws from each 64-bit number, since `bernoulli_` is many times slower.
        count = math.prod(shape)
        bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(-(-count // 4))
        is_kept = bits.view(np.uint16)[:count] >= int(self.rate * _LEVELS)
        return torch.from_numpy(is_kept.view(np.uint8)).view(shape)

    def apply(self, inputs: Tensor, dropout_mask: Tensor | None) -> Tensor:
        if dropout_mask is None:
            return inputs
        return inputs * (dropout_mask.to(inputs.dtype) * (1 / (1 - self.rate)))
