"""A linear layer in int8, for search on a CPU. Each input and output has a scale of its own."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from rattan.runtime.jit import matmul
from rattan.runtime.jit.compiler import can_compile
from rattan.runtime.jit.ir import lanes_for
from rattan.runtime.jit.program import Program
from rattan.runtime.jit.tracing import Symbol
from rattan.runtime.kernels.probe import Probe, multiplies_correctly

_SMALLEST_PEAK, _LARGEST_WEIGHT = 1e-12, 127


class Int8Linear:
    def __init__(
        self, weight: Tensor, bias: Tensor | None, tile: matmul.Tile | None = None
    ) -> None:
        """weight: (outputs, inputs)"""
        self._tile = tile = tile or matmul.usable_tiles()[0]
        self._outputs, self._inputs = outputs, inputs = weight.shape
        # Where a column of weights is small, its input tends to be large, and each would spoil the
        # rounding of the others. So the columns' sizes move to the inputs (Xiao et al. 2023).
        self._column_norms = weight.norm(dim=0).clamp_min(_SMALLEST_PEAK)
        weight = weight / self._column_norms
        peaks = _peaks(weight)
        if tile.sums_pairs and inputs > 1:
            # Rounded, a pair of weights then sums to at most 128, and 128 * 255 fits.
            peaks = torch.maximum(peaks, _peaks(weight[:, :-1:2] + weight[:, 1::2]))
        scales, spare = peaks / _LARGEST_WEIGHT, -outputs % tile.columns
        rounded = weight.div_(scales[:, None]).round_()
        factors = [rounded.sum(dim=1), scales, torch.zeros(outputs) if bias is None else bias]
        self._factors = pad(torch.stack(factors), (0, spare))
        fours = pad(rounded.to(torch.int8), (0, -inputs % 4, 0, spare)).view(torch.int32)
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
        trace, inputs = inputs.trace, inputs * self._column_norms
        codes = trace.buffer(matmul.HEADER + self._panels.shape[1] // self._tile.columns)
        trace.call_by_row(matmul.quantize, codes, inputs, lanes=lanes_for(inputs.width))
        out = trace.buffer(self._factors.shape[1])
        trace.call_by_row(matmul.multiply, out, codes, self._panels, self._factors, tile=self._tile)
        return out.columns(0, self._outputs)


def _peaks(matrix: Tensor) -> Tensor:
    """Each row's largest magnitude."""
    return torch.maximum(matrix.amax(dim=1), -matrix.amin(dim=1)).clamp_min(_SMALLEST_PEAK)


has_int8 = Probe(
    lambda: (
        can_compile()
        and multiplies_correctly(
            lambda inputs, weight: Int8Linear(weight, None).multiply(inputs), torch.float32
        )
    )
)
