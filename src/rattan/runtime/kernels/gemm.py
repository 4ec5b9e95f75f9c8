"""Matrix multiplication (GEMM), by the fastest kernel for each device and number format.

Nothing here is differentiable: `linear` and `scan` supply the gradients.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from rattan.runtime.kernels.probe import Probe, multiplies_correctly
from rattan.runtime.precision import upcast

_CAPABILITY = torch.backends.cpu.get_cpu_capability()
_WIDE_OUTPUT = 2048


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    output: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return output


# The compiler refuses oneDNN's own operator when its weight is an argument, not a constant.
# It leaves alone an operator that it does not know.
torch.library.define("rattan::packed_linear", "(Tensor x, Tensor weight, Tensor? bias) -> Tensor")
torch.library.impl("rattan::packed_linear", "CompositeExplicitAutograd", _onednn_linear)
torch.library.impl(
    "rattan::packed_linear", "Meta", lambda x, weight, _: x.new_empty(x.shape[0], weight.shape[0])
)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    """(rows, inner) by (inner, columns), for operands that are used once."""
    if left.dtype == torch.float32 and _prefers_onednn(left, right.shape[1]):
        is_traced = torch.compiler.is_compiling()
        linear = torch.ops.rattan.packed_linear.default if is_traced else _onednn_linear
        output: Tensor = linear(left.contiguous(), right.T, None)
        return output
    return left @ right


class PackedLinear(NamedTuple):
    """A matrix laid out once for many matmuls."""

    weight: Tensor
    """(outputs, inputs)"""
    bias: Tensor | None
    is_blocked: bool

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, rows: int) -> Self:
        """Prepare for inputs of about `rows` rows."""
        weight = weight.detach().to(dtype)
        is_blocked = _prefers_onednn(weight, len(weight))
        if is_blocked:
            weight = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        return cls(weight, None if bias is None else bias.detach().to(dtype), is_blocked)

    def multiply(self, inputs: Tensor) -> Tensor:
        """(rows, inputs) to (rows, outputs)."""
        if self.is_blocked:
            output: Tensor = torch.ops.rattan.packed_linear.default(inputs, self.weight, self.bias)
            return output
        return torch.nn.functional.linear(inputs, self.weight, self.bias)


class BatchedLinear(NamedTuple):
    """Several layers of one shape in one matmul. Each owns an equal share of adjacent rows."""

    weights: Tensor
    """(layers, outputs, inputs)"""
    biases: Tensor | None
    """(layers, outputs)"""

    def multiply(self, inputs: Tensor) -> Tensor:
        """(rows, inputs) to (rows, outputs)."""
        output = torch.bmm(inputs.unflatten(0, (self.weights.shape[0], -1)), self.weights.mT)
        # `baddbmm` would first copy the biases to the output, by a kernel of its own.
        output = output if self.biases is None else output + self.biases[:, None]
        # With `flatten` the compiler would not see that the rows are as many as before.
        return output.view(inputs.shape[0], output.shape[2])


class PerSentence(NamedTuple):
    """A matrix for each sentence. A sentence may own several adjacent rows, as in a beam."""

    matrices: Tensor
    """(batch, outputs, inputs) or, if transposed, (batch, inputs, outputs)"""
    transposed: bool

    def multiply(self, inputs: Tensor) -> Tensor:
        """(rows, inputs) to (rows, outputs)."""
        right = self.matrices if self.transposed else self.matrices.mT
        by_sentence = inputs.unflatten(0, (right.shape[0], -1))
        if torch.compiler.is_compiling():
            if self.transposed and right.is_cpu and not torch.compiler.is_exporting():
                return _weighted_rows(by_sentence, right)
            # One row a sentence is too little for a library kernel, and this form fuses.
            output = (upcast(by_sentence[..., None]) * upcast(right[:, None])).sum(dim=-2)
            return output.to(inputs.dtype).flatten(0, 1)
        return torch.bmm(by_sentence, right).flatten(0, 1)


def _weighted_rows(weights: Tensor, matrices: Tensor) -> Tensor:
    """(batch, beam, rows) by (batch, rows, width), as (batch * beam, width).

    The compiler's own loop runs down the columns, and takes three times as long.
    """
    batch, rows, _ = matrices.shape
    places = torch.arange(batch * rows).view(batch, 1, rows).expand_as(weights).flatten(0, 1)
    return torch.nn.functional.embedding_bag(
        places, matrices.flatten(0, 1), mode="sum", per_sample_weights=weights.flatten(0, 1)
    )


def _prefers_onednn(tensor: Tensor, outputs: int) -> bool:
    """torch.mm sends float32 to MKL, which leaves an AMD processor's AVX-512 unused.

    With AVX2 alone, MKL is up to three times as fast as oneDNN on a step's small matrices, but up
    to a third slower where the output is as wide as a vocabulary.
    """
    return suits_onednn(tensor) and (
        tensor.dtype == torch.bfloat16 or _CAPABILITY == "AVX512" or outputs >= _WIDE_OUTPUT
    )


def suits_onednn(tensor: Tensor) -> bool:
    if tensor.dtype == torch.bfloat16:
        return tensor.is_cpu and _has_onednn_bfloat16()
    return tensor.dtype == torch.float32 and tensor.is_cpu and _has_onednn_float32()


def _onednn_works(dtype: torch.dtype) -> bool:
    def linear(inputs: Tensor, weight: Tensor) -> Tensor:
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, len(inputs))
        return _onednn_linear(inputs, packed, None)

    return _CAPABILITY in ("AVX2", "AVX512") and multiplies_correctly(linear, dtype)


_has_onednn_float32 = Probe(lambda: _onednn_works(torch.float32))
_has_onednn_bfloat16 = Probe(
    lambda: torch.ops.mkldnn._is_mkldnn_bf16_supported() and _onednn_works(torch.bfloat16)
)
