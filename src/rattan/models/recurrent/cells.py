"""Recurrent cells.

A cell's input comes in two parts. The early part is known for the whole sequence, so `project`
multiplies it before the loop, giving each step's `input_proj`. The late part, such as the attention
of input feeding, exists only once the step before has run.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from rattan.runtime.kernels.activations import tanh
from rattan.runtime.kernels.lstm import LstmWeights
from rattan.runtime.linear import Linear, StepLinear
from rattan.runtime.precision import upcast
from rattan.settings.schema import ModelSettings

CellState = tuple[Tensor, ...]
"""Tensors (batch, width), of which the first is the cell's output."""


class Cell(nn.Module):
    state_parts: int

    def __init__(self, early_width: int, width: int, input_proj_width: int) -> None:
        super().__init__()
        self.width, self.input_proj_width = width, input_proj_width
        self.input = Linear(early_width, input_proj_width, bias=False) if early_width else None

    def project(self, *early: Tensor) -> Tensor:
        """(time, batch, early_width) to (time, batch, input_proj_width)."""
        assert self.input is not None
        input_projs: Tensor = self.input(*early)
        return input_projs

    def zero_state(self, like: Tensor) -> CellState:
        """Zeros for as many rows as `like` (batch, ...) has."""
        return tuple(upcast(like.new_zeros(len(like), self.width)) for _ in range(self.state_parts))

    def forward(
        self, input_proj: Tensor | None, late: Sequence[Tensor], state: CellState
    ) -> CellState:
        """One step, on tensors (batch, ...). Without an early input, `input_proj` is None."""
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

    def forward(
        self, input_proj: Tensor | None, late: Sequence[Tensor], state: CellState
    ) -> CellState:
        h, c = state
        # Gate by gate, all of the cell's arithmetic has one shape, and compiles to one kernel.
        early = [None] * 4 if input_proj is None else input_proj.chunk(4, dim=-1)
        gates = zip(self.gates(*late, h).chunk(4, dim=-1), early, strict=True)
        i, j, f, o = self.normalize_gates([preactivation(*parts) for parts in gates])
        kept = c * (f + self.forget_bias).sigmoid()
        c = self.normalize_memory(kept.addcmul(i.sigmoid(), tanh(j)))
        return o.sigmoid() * tanh(c), c

    def weights_for_kernel(self) -> LstmWeights:
        """Of a cell whose inputs are all early."""
        assert self.input is not None
        assert self.gates.bias is not None
        of_input, of_state = self.input.weight.chunk(4), self.gates.weight.chunk(4)
        i, j, f, o = self.gates.bias.chunk(4)
        parts = of_input, of_state, (i, j, f + self.forget_bias, o)
        return LstmWeights(*(torch.cat([i, f, j, o]) for i, j, f, o in parts))

    def normalize_gates(self, gates: list[Tensor]) -> list[Tensor]:
        return gates

    def normalize_memory(self, c: Tensor) -> Tensor:
        return c


class LayerNormLstm(Lstm):
    def __init__(self, early_width: int, late_width: int, settings: ModelSettings) -> None:
        super().__init__(early_width, late_width, settings, bias=False)
        self.gate_gain = nn.Parameter(torch.ones(4 * self.width))
        self.gate_shift = nn.Parameter(torch.zeros(4 * self.width))
        self.memory_norm = nn.LayerNorm(self.width)

    def normalize_gates(self, gates: list[Tensor]) -> list[Tensor]:
        parts = zip(gates, self.gate_gain.chunk(4), self.gate_shift.chunk(4), strict=True)
        return [layer_norm(gate, (self.width,)) * gain + shift for gate, gain, shift in parts]

    def normalize_memory(self, c: Tensor) -> Tensor:
        normalized: Tensor = self.memory_norm(c)
        return normalized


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

    def forward(
        self, input_proj: Tensor | None, late: Sequence[Tensor], state: CellState
    ) -> CellState:
        (h,) = state
        for_gates, for_candidate = (
            (None, None) if input_proj is None else input_proj.split(2 * self.width, -1)
        )
        r, u = preactivation(self.gates(*late, h), for_gates).sigmoid().chunk(2, dim=-1)
        n = tanh(preactivation(self.candidate(*late, r * h), for_candidate))
        return (n + u * (h - n),)


def preactivation(output: Tensor, input_proj: Tensor | None) -> Tensor:
    """Complete a matmul with the early input's share of it."""
    return upcast(output if input_proj is None else output + input_proj)


CELLS: dict[str, type[Lstm | Gru]] = {"lstm": Lstm, "gru": Gru, "layer_norm_lstm": LayerNormLstm}


def build_cell(early_width: int, late_width: int, settings: ModelSettings) -> Cell:
    return CELLS[settings.unit_type](early_width, late_width, settings)
