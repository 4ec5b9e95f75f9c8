"""A linear layer in int8, for search on a CPU. Each output has a scale of its own."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rattan.runtime.jit import matmul
from rattan.runtime.jit.compiler import can_compile
from rattan.runtime.jit.ir import lanes_for
from rattan.runtime.jit.program import Program
from rattan.runtime.jit.tracing import Symbol
from rattan.runtime.kernels.probe import Probe, multiplies_correctly

_SMALLEST_SCALE = 1e-14
_LARGEST_WEIGHT = 127


class Int8Linear:
    def __init__(
        self, weight: Tensor, bias: Tensor | None, tile: matmul.Tile | None = None
    ) -> None:
        """weight: (outputs, inputs)"""
        self._tile = tile = tile or matmul.usable_tiles()[0]
        self._outputs, self._inputs = outputs, inputs = weight.shape
        weight, spare = pad(weight, (0, -inputs % (4 * tile.depth))), -outputs % tile.columns
        scales = _scales(weight, tile).clamp_min(_SMALLEST_SCALE)
        rounded = weight.div_(scales[:, None]).round_()
        factors = [rounded.sum(dim=1), scales, torch.zeros(outputs) if bias is None else bias]
        self._factors = pad(torch.stack(factors), (0, spare))
        fours = pad(rounded.to(torch.int8), (0, 0, 0, spare)).view(torch.int32)
        panels = fours.unflatten(0, (-1, tile.columns)).mT.contiguous()
        # A trace takes its constants as floats, and the kernel reads only their bits.
        self._panels = panels.flatten(1).view(torch.float32)
        self._program: Program | None = None

    def multiply(self, inputs: Tensor) -> Tensor:
        """(rows, inputs) to (rows, outputs), both float32."""
        if inputs.shape[-1] != self._inputs:
            raise RuntimeError(f"a layer of {self._inputs} inputs was given {inputs.shape[-1]}")
        if isinstance(inputs, Symbol):
            return self._traced(inputs)
        self._program = self._program or Program(self._traced, (inputs,))
        return self._program([inputs])  # type: ignore[no-any-return]

    def _traced(self, inputs: Symbol) -> Symbol:
        trace = inputs.trace
        codes = trace.buffer(matmul.HEADER + self._panels.shape[1] // self._tile.columns)
        trace.call_by_row(matmul.quantize, codes, inputs, lanes=lanes_for(inputs.width))
        out = trace.buffer(self._factors.shape[1])
        trace.call_by_row(matmul.multiply, out, codes, self._panels, self._factors, tile=self._tile)
        return out.columns(0, self._outputs)


def _scales(weight: Tensor, tile: matmul.Tile) -> Tensor:
    """For each output, the finest that its weights (outputs, inputs) allow."""
    if tile.depth == 1:
        return torch.maximum(weight.amax(dim=1), -weight.amin(dim=1)) / _LARGEST_WEIGHT
    # Weights of one sign that share a sum may come to 128, since 128 * 255 fits in 16 bits.
    halves = torch.eye(2).repeat_interleave(2, dim=1).repeat(1, tile.depth)
    groups = weight.view(-1, 4 * tile.depth).T
    twice = (halves @ groups.abs()).add_((halves @ groups).abs_())
    # Rounding may add a half to each of them.
    return twice.view(2, len(weight), -1).amax(dim=2).amax(dim=0) / (2 * (128 - tile.depth))


has_int8 = Probe(
    lambda: (
        can_compile()
        and multiplies_correctly(
            lambda inputs, weight: Int8Linear(weight, None).multiply(inputs), torch.float32
        )
    )
)
