"""Deferred weight gradients: one large matmul a batch in place of a small one each step.

Inside a scan a linear layer multiplies by a detached weight and saves its input. Each step is also
handed a slot, a stand-in of the output's shape that takes no memory, to which the backward pass
sends the output's gradient. The slots all descend from the weight, so autograd gathers those
gradients in one place, where they meet the saved inputs. The backward pass has no side effects,
which is what lets a whole step compile.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from rattan.runtime.kernels.gemm import BatchedLinear, PackedLinear, PerSentence, matmul
from rattan.runtime.linear import Kernel, SentenceMatrices, StepLinear, differentiable


class DeferredWeightGrad:
    """Stands in for one linear layer's kernel during one scan."""

    def __init__(
        self,
        linear: StepLinear | SentenceMatrices,
        rows: Sequence[int],
        twin: StepLinear | None = None,
    ) -> None:
        """rows: the number that each step will multiply
        twin: a layer of the same shape, which takes the second half of each step's rows
        """
        self.forward: Kernel
        self.backward: Kernel
        bias: Tensor | None
        if isinstance(linear, SentenceMatrices):
            weight, bias = linear.rows.mT if linear.transposed else linear.rows, None
            self.forward = PerSentence(linear.rows.detach(), linear.transposed)
            self.backward = PerSentence(self.forward.matrices, not linear.transposed)
        elif twin is None:
            weight, bias = linear.weight.to(linear.dtype), linear.bias
            self.forward = PackedLinear.of(weight, bias, linear.dtype, max(rows))
            self.backward = PackedLinear.of(weight.T, None, linear.dtype, max(rows))
        else:
            weight, bias = torch.stack([linear.weight, twin.weight]).to(linear.dtype), None
            if linear.bias is not None and twin.bias is not None:
                bias = torch.stack([linear.bias, twin.bias])
            self.forward = BatchedLinear(
                weight.detach(), None if bias is None else bias.detach().to(linear.dtype)
            )
            self.backward = BatchedLinear(weight.detach().mT, None)
        self._inputs: list[Tensor] = []
        slots = differentiable(_Gather, weight, bias, sum(rows), self._inputs)
        self._slots = iter(slots.split(list(rows)))
        self.slot: Tensor = next(self._slots)
        self.saved: Tensor | None = None

    def multiply(self, inputs: Tensor) -> Tensor:
        if self.saved is not None:
            raise RuntimeError("a StepLinear may be called only once a step")
        self.saved = inputs.detach()
        return differentiable(_StepMatmul, inputs, self.slot, self.forward, self.backward)

    def end_step(self) -> None:
        if self.saved is not None:
            self._inputs.append(self.saved)
        self.slot, self.saved = next(self._slots, self.slot), None


class _StepMatmul(Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, slot: Tensor, forward: Kernel, backward: Kernel
    ) -> Tensor:
        ctx.transposed = backward
        return forward.multiply(inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        return ctx.transposed.multiply(gradients[0]), gradients[0], None, None


class _Gather(Function):
    """The weight is (outputs, inputs), or a stack of such that share out each step's rows."""

    @staticmethod
    def forward(
        ctx: Any, weight: Tensor, bias: Tensor | None, rows: int, inputs: list[Tensor]
    ) -> Tensor:
        ctx.inputs, ctx.has_bias = inputs, bias is not None
        ctx.matrices = len(weight) if weight.dim() == 3 else None
        ctx.is_transposed = not weight.is_contiguous()
        return weight.new_empty(()).expand(rows, weight.shape[-2])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        of_outputs, inputs, steps = gradients[0], torch.cat(ctx.inputs), len(ctx.inputs)
        ctx.inputs.clear()
        if ctx.matrices is None:
            of_weight = matmul(of_outputs.T, inputs)
        else:
            of_outputs, inputs = (
                part.unflatten(0, (steps, ctx.matrices, -1)).transpose(0, 1).flatten(1, 2)
                for part in (of_outputs, inputs)
            )
            # In the weight's own layout, or autograd would have to copy it.
            of_weight = (inputs.mT @ of_outputs).mT if ctx.is_transposed else of_outputs.mT @ inputs
        of_bias = of_outputs.sum(dim=-2) if ctx.has_bias else None
        return of_weight, of_bias, None, None
