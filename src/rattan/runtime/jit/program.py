"""A function of tensors, traced once and then replayed for any batch, as a CUDA graph is."""

import math
import threading
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from rattan.runtime.jit.compiler import Tape
from rattan.runtime.jit.tracing import FLOAT_BYTES, ROWS, Symbol, Trace
from rattan.runtime.nested import flat_leaves, map_tensors, with_leaves

Result = TypeVar("Result")

# The attribute, of a module in int8, that holds its programs.
_PROGRAMS = "programs"
_LIKE = torch.empty(0, dtype=torch.float32, device="cpu")
_OF_THREAD = threading.local()
_MAX_FLOATS_TO_KEEP = 1 << 23


class Program:
    """The function's first tensor gives the leading sizes of all that it computes."""

    def __init__(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], *, copies: bool = False
    ) -> None:
        """copies: give copies of any arguments that the function hands back"""
        trace, given = Trace(), flat_leaves(arguments)
        inputs = [trace.input(one) if isinstance(one, Tensor) else _Opaque() for one in given]
        self._input_slots = [one.address.slot for one in inputs if isinstance(one, Symbol)]
        self._outputs: list[int] = []
        kept: dict[int, Symbol] = {}

        def place_of(leaf: Any) -> int:
            """Among the arguments' leaves and then the outputs."""
            for place, own in enumerate(inputs):
                if own is leaf and not copies:
                    return place
            if id(leaf) not in kept:
                kept[id(leaf)] = leaf.whole()
            whole = kept[id(leaf)]
            if whole.address.slot not in self._outputs:
                self._outputs.append(whole.address.slot)
            return len(inputs) + self._outputs.index(whole.address.slot)

        result = function(*with_leaves(arguments, iter(inputs)))
        self._result = _builder(result, place_of)
        self._places = [*map(place_of, flat_leaves(result))] if copies else []
        self._tape, self._constants = Tape(trace.calls), trace.constants
        self._leading = [word.slot for word in trace.leading]
        self._widths = [(slot, trace.buffers[slot]) for slot in self._outputs]
        # Only an output can have a width that differs from run to run.
        inner = [size.offset * (slot not in self._outputs) for slot, size in trace.buffers.items()]
        *self._starts, self._scratch_width = accumulate(inner, initial=0)

    def __call__(self, leaves: list[Any]) -> Any:
        slots, tensors = _slots_of(leaves)
        outputs, _held = self._allocate(slots)
        self._tape.run(slots)
        del tensors
        return self._result(leaves + outputs)

    def scan(self, state: Any, inputs: Any, constants: Any, *, reverse: bool) -> tuple[Any, Any]:
        """As `runtime.scan.scan`, of a step that was traced with `copies`."""
        sequences = [one.contiguous() for one in flat_leaves(inputs)]
        carried, length = flat_leaves(state), len(sequences[0])
        leaves = [*carried, *(one[0] for one in sequences), *flat_leaves(constants)]
        slots, tensors = _slots_of(leaves)
        outputs, _held = self._allocate(slots, length)
        table, times = np.tile(slots, (length, 1)), np.arange(length)[:: -1 if reverse else 1]
        moving = [*self._input_slots[len(carried) :][: len(sequences)], *self._outputs]
        for slot, tensor in zip(moving, sequences + outputs, strict=True):
            table[:, slot] += times * (FLOAT_BYTES * tensor.numel() // length)
        for slot, place in zip(self._input_slots[: len(carried)], self._places, strict=False):
            table[1:, slot] = table[:-1, self._outputs[place - len(leaves)]]
        self._tape.run_each(table)
        del tensors
        last, stacked = self._result(leaves + outputs)
        return map_tensors(itemgetter(0 if reverse else -1), last), stacked

    def _allocate(self, slots: list[int], *times: int) -> tuple[list[Tensor], Tensor]:
        """Add the buffers' addresses to the slots. Only outputs are kept for each of the times."""
        leading = [slots[slot] for slot in self._leading]
        slots[ROWS.slot] = rows = math.prod(leading)
        scratch = _scratch(rows * self._scratch_width)
        base, column, outputs = scratch.data_ptr(), FLOAT_BYTES * rows, []
        slots += [base + column * start for start in self._starts]
        for slot, (of_width, width) in self._widths:
            outputs.append(output := _LIKE.new_empty((*times, *leading, slots[of_width] + width)))
            slots[slot] = output.data_ptr()
        return outputs, scratch


def set_replaying(model: nn.Module, is_on: bool) -> None:
    """Programs hold the addresses of weights, so this must be called whenever those change."""
    for module in model.modules():
        vars(module)[_PROGRAMS] = {} if is_on else None


def replayed(function: Callable[..., Result], module: Any, *arguments: Any) -> Result:
    """`function(module, *arguments)`, by a program if the module has them and it can be traced."""
    if (programs := vars(module).get(_PROGRAMS)) is not None:
        leaves = flat_leaves(arguments)
        if program := _program(programs, function, module, arguments, leaves):
            return program(leaves)  # type: ignore[no-any-return]
    return function(module, *arguments)


def replayed_scan(
    step: Callable[..., Any],
    module: nn.Module,
    state: Any,
    inputs: Any,
    constants: Any,
    reverse: bool,
) -> tuple[Any, Any] | None:
    """None where the scan has to run in Python."""
    if (programs := vars(module).get(_PROGRAMS)) is None:
        return None
    arguments = (state, *map_tensors(itemgetter(0), inputs), *constants)
    program = _program(programs, step, module, arguments, flat_leaves(arguments), copies=True)
    return program.scan(state, inputs, constants, reverse=reverse) if program else None


def _program(
    programs: dict[Any, Program | None],
    function: Callable[..., Any],
    module: Any,
    arguments: tuple[Any, ...],
    leaves: Sequence[Any],
    *,
    copies: bool = False,
) -> Program | None:
    first = leaves[0]
    if isinstance(first, Symbol):
        return None
    key = function, first.dim(), len(leaves)
    if key not in programs:
        try:
            traced = Program(lambda *given: function(module, *given), arguments, copies=copies)
        except (AttributeError, NotImplementedError, TypeError):
            # It uses an operation that has no kernel. Its linear layers still have programs.
            traced = None
        programs[key] = traced
    return programs[key]


class _Opaque:
    """An argument that is no tensor. A traced function may only hand it back."""

    def __bool__(self) -> bool:
        raise TypeError("only tensors can be traced")


def _scratch(size: int) -> Tensor:
    """Each thread keeps its own, since the first touch of new memory is slow."""
    kept: Tensor = getattr(_OF_THREAD, "scratch", _LIKE)
    if kept.numel() < size:
        kept = _LIKE.new_empty(size)
        if size <= _MAX_FLOATS_TO_KEEP:
            _OF_THREAD.scratch = kept
    return kept


def _slots_of(leaves: list[Any]) -> tuple[list[int], list[Tensor]]:
    """The inputs' slots, and the tensors that must outlive the run."""
    slots, tensors = [0, 0], []
    for leaf in leaves:
        if isinstance(leaf, Tensor):
            tensors.append(tensor := leaf.contiguous())
            slots += tensor.data_ptr(), *tensor.shape
    return slots, tensors


def _builder(nested: Any, place_of: Callable[[Any], int]) -> Callable[[list[Any]], Any]:
    """A function that makes the same nesting, from a list of its leaves."""
    if not isinstance(nested, tuple):
        return (lambda _: None) if nested is None else itemgetter(place_of(nested))
    make, parts = getattr(nested, "_make", tuple), [_builder(part, place_of) for part in nested]
    return lambda leaves: make([part(leaves) for part in parts])
