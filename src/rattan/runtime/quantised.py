"""Products in int8, for search on a CPU.

Each row of the weights and of the inputs has its own scale, so batch mates never affect a result.
"""

import math

import torch
from torch import Tensor

from rattan.runtime.machine import processor_has

# Below this many multiplications, quantising the inputs takes longer than it saves.
_WORTH_PACKED_KERNEL = 2_400_000
# A smaller matrix is multiplied sooner in float32.
_FEWEST_WEIGHTS = 1 << 14
_LIGHT_KERNEL_WIDTH = 16
_LARGEST, _ZERO_POINT = 127, 128


def is_worth_quantising(weight: Tensor) -> bool:
    has_kernel = _has_packed_kernel() or weight.shape[1] % _LIGHT_KERNEL_WIDTH == 0
    return has_kernel and weight.numel() >= _FEWEST_WEIGHTS


class Quantised:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """weight: (outputs, inputs)"""
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
        overflows = _has_packed_kernel() and not processor_has("avx512_vnni", "avx_vnni")
        peaks = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1)).clamp_min(1e-12)
        # The light kernel takes them in bfloat16. The margin keeps that from rounding them down.
        self._steps = (1.005 * peaks / (_LARGEST // 2 if overflows else _LARGEST)).bfloat16()
        self._weight = (weight / self._steps.float()[:, None]).round_().to(torch.int8)
        self._bias = bias
        self._most_light_rows = math.inf
        if _has_packed_kernel():
            has_light_kernel = weight.shape[1] % _LIGHT_KERNEL_WIDTH == 0
            self._most_light_rows = has_light_kernel * _WORTH_PACKED_KERNEL / weight.numel()
            packed = torch.ops.onednn.qlinear_prepack(self._weight, None)
            self._operands = (1.0, _ZERO_POINT, packed, self._steps.float() / _LARGEST)
            self._offsets = torch.zeros(len(weight), dtype=torch.int64)
            # The half makes the cast, which truncates, round. A whole row of it vectorises.
            self._shift = weight.new_full(weight.shape[1:], _ZERO_POINT + 0.5)

    def multiply(self, inputs: Tensor) -> Tensor:
        """(rows, inputs) to (rows, outputs), both float32."""
        product: Tensor
        if inputs.shape[0] <= self._most_light_rows:
            product = torch._weight_int8pack_mm(
                inputs.bfloat16().contiguous(), self._weight, self._steps
            )
            return product.float() if self._bias is None else product.float().add_(self._bias)
        # A row of zeros is divided by zero, but whatever that gives is multiplied by zero again.
        peaks = inputs.abs().amax(1, True)
        # Two casts are three times as fast as the one from floats to unsigned bytes.
        whole = torch.addcdiv(self._shift, inputs, peaks, value=_LARGEST).short().byte()
        product = torch.ops.onednn.qlinear_pointwise.default(
            whole, *self._operands, self._offsets, None, 1.0, 0, torch.float32, "none", [], ""
        )
        if self._bias is None:
            return torch.mul(product, peaks, out=product)
        return torch.addcmul(self._bias, product, peaks, out=product)


def _has_packed_kernel() -> bool:
    return processor_has("avx2") and torch.backends.mkldnn.is_available()
