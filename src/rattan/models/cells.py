"""Recurrent cells.

A cell's input comes in two parts. The early part is known for the whole sequence, so `project`
multiplies it before the loop, giving the step's `drive`. The late part, such as fed attention,
exists only once the step before has run.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rattan.runtime.activations import tanh
from rattan.runtime.linear import Linear, StepLinear
from rattan.runtime.lstm_kernel import LstmWeights
from rattan.runtime.machine import precise
from rattan.settings.schema import ModelSettings

CellState = tuple[Tensor, ...]
"""Tensors (batch, width), of which the first is the cell's output."""


class Cell(nn.Module):
    state_parts: int

    def __init__(self, early_width: int, width: int, drive_width: int) -> None:
        super().__init__()
        self.width, self.drive_width = width, drive_width
        self.input = Linear(early_width, drive_width, bias=False) if early_width else None

    def project(self, *early: Tensor) -> Tensor:
        """(time, batch, early_width) to the drives (time, batch, drive_width)."""
        assert self.input is not None
        drives: Tensor = self.input(*early)
        return drives

    def zero_state(self, like: Tensor) -> CellState:
        """Zeros for as many rows as `like` (batch, ...) has."""
        return tuple(
            precise(like.new_zeros(len(like), self.width)) for _ in range(self.state_parts)
        )

    def forward(self, drive: Tensor | None, late: Sequence[Tensor], state: CellState) -> CellState:
        """One step. drive: (batch, drive_width), if there is an early input; late: (batch, ...)."""
        raise NotImplementedError


class Lstm(Cell):
    state_parts = 2

    def __init__(
        self, early_width: int, late_width: int, settings: ModelSettings, *, bias: bool = True
    ) -> None:
        width = settings.num_units
        super().__init__(early_width, width, 4 * width)
        self.gates = StepLinear(late_width + width, 4 * width, bias=bias)
        self.forget_bias = settings.forget_bias

    def forward(self, drive: Tensor | None, late: Sequence[Tensor], state: CellState) -> CellState:
        h, c = state
        i, j, f, o = self.normalise_gates(driven(self.gates(*late, h), drive)).chunk(4, dim=-1)
        kept = c * (f + self.forget_bias).sigmoid()
        c = self.normalise_memory(kept.addcmul(i.sigmoid(), tanh(j)))
        return o.sigmoid() * tanh(c), c

    def weights_for_kernel(self) -> LstmWeights:
        """Of a cell whose inputs are all early."""
        assert self.input is not None
        assert self.gates.bias is not None
        of_input, of_state = self.input.weight.chunk(4), self.gates.weight.chunk(4)
        i, j, f, o = self.gates.bias.chunk(4)
        parts = of_input, of_state, (i, j, f + self.forget_bias, o)
        return LstmWeights(*(torch.cat([i, f, j, o]) for i, j, f, o in parts))

    def normalise_gates(self, gates: Tensor) -> Tensor:
        return gates

    def normalise_memory(self, c: Tensor) -> Tensor:
        return c


class LayerNormLstm(Lstm):
    def __init__(self, early_width: int, late_width: int, settings: ModelSettings) -> None:
        super().__init__(early_width, late_width, settings, bias=False)
        self.gate_gain = nn.Parameter(torch.ones(4 * self.width))
        self.gate_shift = nn.Parameter(torch.zeros(4 * self.width))
        self.memory_norm = nn.LayerNorm(self.width)

    def normalise_gates(self, gates: Tensor) -> Tensor:
        each_gate = nn.functional.layer_norm(gates.unflatten(-1, (4, -1)), (self.width,))
        return each_gate.flatten(-2) * self.gate_gain + self.gate_shift

    def normalise_memory(self, c: Tensor) -> Tensor:
        normalised: Tensor = self.memory_norm(c)
        return normalised


class Gru(Cell):
    """TensorFlow's GRU, which resets the state before the matrix; torch.nn.GRU does so after."""

    state_parts = 1

    def __init__(self, early_width: int, late_width: int, settings: ModelSettings) -> None:
        width = settings.num_units
        super().__init__(early_width, width, 3 * width)
        self.gates = StepLinear(late_width + width, 2 * width)
        self.candidate = StepLinear(late_width + width, width)
        assert self.gates.bias is not None
        nn.init.ones_(self.gates.bias)

    def forward(self, drive: Tensor | None, late: Sequence[Tensor], state: CellState) -> CellState:
        (h,) = state
        for_gates, for_candidate = (
            (None, None) if drive is None else drive.split(2 * self.width, -1)
        )
        r, u = driven(self.gates(*late, h), for_gates).sigmoid().chunk(2, dim=-1)
        n = tanh(driven(self.candidate(*late, r * h), for_candidate))
        return (n + u * (h - n),)


def driven(product: Tensor, drive: Tensor | None) -> Tensor:
    """Complete a product with the early input's share of it."""
    return precise(product if drive is None else product + drive)


CELLS: dict[str, type[Lstm | Gru]] = {"lstm": Lstm, "gru": Gru, "layer_norm_lstm": LayerNormLstm}


def build_cell(early_width: int, late_width: int, settings: ModelSettings) -> Cell:
    return CELLS[settings.unit_type](early_width, late_width, settings)
