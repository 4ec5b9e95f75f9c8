"""Products in int8, for search on a CPU.

Each row of the weights and of the inputs has its own scale, so batch mates' values never affect a
result. Their number chooses among three kernels, which round differently: the packed one is the
fastest, but the slowest to call.
"""

import math

import numpy as np
import torch
from torch import Tensor

from rattan.runtime.machine import processor_has

# Below this many multiplications, quantising the inputs takes longer than it saves.
_WORTH_PACKED_KERNEL, _WORTH_ROW_KERNEL = 2_400_000, 500_000
# A smaller matrix is multiplied sooner in float32.
_FEWEST_WEIGHTS = 1 << 14
_LIGHT_KERNEL_WIDTH = 16
_LARGEST, _ZERO_POINT = 127, 128
_LEAST_PEAK = 1e-12


def is_worth_quantising(weight: Tensor) -> bool:
    has_kernel = _has_packed_kernel() or weight.shape[1] % _LIGHT_KERNEL_WIDTH == 0
    return has_kernel and weight.numel() >= _FEWEST_WEIGHTS


class Quantised:
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """weight: (outputs, inputs)"""
        # Without VNNI, pairs of products are summed in 16 bits, which 8-bit weights would overflow.
        overflows = _has_packed_kernel() and not processor_has("avx512_vnni", "avx_vnni")
        peaks = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1)).clamp_min(_LEAST_PEAK)
        # The light kernel takes them in bfloat16. The margin keeps that from rounding them down.
        self._steps = (1.005 * peaks / (_LARGEST // 2 if overflows else _LARGEST)).bfloat16()
        self._weight = (weight / self._steps.float()[:, None]).round_().to(torch.int8)
        self._bias = bias
        self._most_light_rows, self._has_row_kernel = math.inf, False
        if _has_packed_kernel():
            has_light_kernel = weight.shape[1] % _LIGHT_KERNEL_WIDTH == 0
            self._most_light_rows = has_light_kernel * _WORTH_PACKED_KERNEL / weight.numel()
            # On other processors PyTorch multiplies whole numbers in a plain loop.
            is_native = processor_has("avx512_vnni")
            self._has_row_kernel = is_native and weight.numel() >= _WORTH_ROW_KERNEL
            self._scales, self._columns = self._steps.float() / _LARGEST, self._weight.T
            packed = torch.ops.onednn.qlinear_prepack(self._weight, None)
            offsets = torch.zeros(len(weight), dtype=torch.int64)
            self._operands = (1.0, _ZERO_POINT, packed, self._scales, offsets, None, 1.0, 0)
            # The half makes the cast, which truncates, round. A whole row of it vectorises.
            self._shift = weight.new_full(weight.shape[1:], _ZERO_POINT + 0.5)

    def multiply(self, inputs: Tensor) -> Tensor:
        """(rows, inputs) to (rows, outputs), both float32."""
        rows = inputs.shape[0]
        if rows == 1 and self._has_row_kernel:
            return self._one_row(inputs)
        return self._light(inputs) if rows <= self._most_light_rows else self._packed(inputs)

    def _light(self, inputs: Tensor) -> Tensor:
        rounded = inputs.bfloat16().contiguous()
        product = torch._weight_int8pack_mm(rounded, self._weight, self._steps).float()
        return product if self._bias is None else product.add_(self._bias)

    def _one_row(self, inputs: Tensor) -> Tensor:
        row = inputs.numpy()
        peak = max(float(np.abs(row).max()), _LEAST_PEAK)
        if not math.isfinite(peak):
            return self._packed(inputs)
        whole = torch.from_numpy(np.rint(row * (_LARGEST / peak)).astype(np.int8))
        product = torch._int_mm(whole, self._columns).float()
        if self._bias is None:
            return product.mul_(self._scales).mul_(peak)
        return torch.addcmul(self._bias, product, self._scales, value=peak)

    def _packed(self, inputs: Tensor) -> Tensor:
        # A row of zeros is divided by zero, but whatever that gives is multiplied by zero again.
        peaks = inputs.abs().amax(1, True)
        # Two casts are three times as fast as the one from floats to unsigned bytes.
        whole = torch.addcdiv(self._shift, inputs, peaks, value=_LARGEST).short().byte()
        product: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            whole, *self._operands, torch.float32, "none", [], ""
        )
        if self._bias is None:
            return torch.mul(product, peaks, out=product)
        return torch.addcmul(self._bias, product, peaks, out=product)


def _has_packed_kernel() -> bool:
    return processor_has("avx2") and torch.backends.mkldnn.is_available()
