"""The kernels of a matmul in int8. Its sums are exact, so no row depends on another.

A row of inputs becomes low + step * bytes, with a `low` and a `step` of its own. It is stored as
those two floats and then the bytes, which are read four at a time.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rattan.runtime.jit.compiler import processor_features
from rattan.runtime.jit.ir import (
    BYTE,
    FLOAT,
    FLOATS_IN_A_CACHE_LINE,
    INT,
    SHORT,
    Array,
    Pointer,
    Value,
    Variable,
    constant,
    intrinsic,
    loop,
    maximum,
    minimum,
    multiply_add,
    type_of,
    when,
)

HEADER = 2
_LARGEST_BYTE = 255
_SMALLEST_RANGE = 1e-20
# So many rows of inputs stay in a core's own cache while all the weights pass by.
_ROWS_AT_ONCE = 120
# A processor's own prefetching stops at the end of a page.
_FOURS_AHEAD = 1024


class Tile(NamedTuple):
    """As much of the result as a processor's registers hold."""

    rows: int
    vectors: int
    lanes: int
    add_products: Callable[[Value, Value, Value], Value]
    """To each lane of sums, those of its four unsigned bytes with its four signed weights"""
    sums_pairs: bool = False
    """Whether two adjacent products are summed in 16 bits, which large weights would overflow"""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


def _with_vnni(sums: Value, inputs: Value, weights: Value) -> Value:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.lanes}"
    return intrinsic(name, sums.raw.type, sums, inputs, weights)


def _with_avx2(sums: Value, inputs: Value, weights: Value) -> Value:
    operands = (one.as_bits_of(BYTE, 32) for one in (inputs, weights))
    pairs = intrinsic("llvm.x86.avx2.pmadd.ub.sw", type_of(SHORT, 16), *operands)
    return sums + intrinsic("llvm.x86.avx2.pmadd.wd", sums.raw.type, pairs, constant(1, SHORT, 16))


def _anywhere(sums: Value, inputs: Value, weights: Value) -> Value:
    count = 4 * sums.lanes
    products = operator.mul(
        inputs.as_bits_of(BYTE, count).converted("zext", INT),
        weights.as_bits_of(BYTE, count).converted("sext", INT),
    )
    return sum((products.picked(range(first, count, 4)) for first in range(4)), sums)


TILES = {
    "avx512vnni": Tile(6, 4, 16, _with_vnni),
    "avxvnni": Tile(5, 2, 8, _with_vnni),
    "avx2": Tile(5, 2, 8, _with_avx2, sums_pairs=True),
    "": Tile(3, 2, 4, _anywhere),
}
"""By the feature that the processor must have, the fastest first"""


def usable_tiles() -> list[Tile]:
    return [tile for feature, tile in TILES.items() if feature in {"", *processor_features()}]


def quantize(out: Array, inputs: Array, *, lanes: int) -> None:
    for row in loop(out.rows):
        result, own = out.row(row), inputs.row(row)
        lows, highs = (Variable(own.load(0, lanes)) for _ in range(2))
        for at in loop(inputs.width, lanes):
            values = own.load(at, lanes)
            lows.value, highs.value = minimum(lows.value, values), maximum(highs.value, values)
        low = lows.value.reduced(minimum)
        step = maximum(highs.value.reduced(maximum) - low, _SMALLEST_RANGE) * (1 / _LARGEST_BYTE)
        result[0], result[1] = low, step
        codes, scale = (result + HEADER).as_pointer_to(BYTE), 1 / step
        for at in loop(inputs.width, lanes):
            rounded = multiply_add(own.load(at, lanes) - low, scale, 0.5).converted("fptosi", INT)
            codes[at] = rounded.converted("trunc", BYTE)


def multiply(out: Array, inputs: Array, panels: Array, factors: Array, *, tile: Tile) -> None:
    """inputs: from `quantize`
    panels: (outputs / columns, inputs / 4 * columns), in fours of signed bytes
    factors: (3, outputs): each output's sum of weights, its scale and its bias
    """
    for panel, rows in rows_of_tiles(out.rows, panels.rows, (1, tile.rows)):
        weights = panels.row(panel).as_pointer_to(INT)
        _multiply_tile(out, inputs, weights, factors, rows, panel * tile.columns, tile)


def rows_of_tiles(
    rows: Value, panels: Value, heights: Sequence[int]
) -> Iterator[tuple[Value, list[Value]]]:
    """Loop over a result's tiles: the panel and the rows. The body is emitted for each height."""
    for first in loop(rows, _ROWS_AT_ONCE):
        end = minimum(first + _ROWS_AT_ONCE, rows)
        for panel in loop(panels):
            for row in loop(end, heights[-1], first):
                left = minimum(end - row, heights[-1])
                for lower, height in pairwise([0, *heights]):
                    with when(left > lower), when(left < height + 1):
                        # A tile that is short of rows does the last one again.
                        yield panel, [minimum(row + extra, end - 1) for extra in range(height)]


def _multiply_tile(
    out: Array,
    inputs: Array,
    weights: Pointer,
    factors: Array,
    rows: list[Value],
    column: Value,
    tile: Tile,
) -> None:
    lanes, offsets = tile.lanes, range(0, tile.columns, tile.lanes)
    starts = [inputs.row(row) for row in rows]
    sums = [[Variable(constant(0, INT, lanes)) for _ in offsets] for _ in rows]
    for at in loop(inputs.width - HEADER):
        vectors = [weights.load(at * tile.columns + offset, lanes) for offset in offsets]
        for line in range(0, tile.columns, FLOATS_IN_A_CACHE_LINE):
            weights.prefetch(at * tile.columns + (line + _FOURS_AHEAD))
        for start, of_row in zip(starts, sums, strict=True):
            codes = start.as_pointer_to(INT)[at + HEADER].spread(lanes)
            for total, vector in zip(of_row, vectors, strict=True):
                total.value = tile.add_products(total.value, codes, vector)
    for place, offset in enumerate(offsets):
        at = column + offset
        weight_sums, scales, biases = (factors.row(part).load(at, lanes) for part in range(3))
        for row, start, of_row in zip(rows, starts, sums, strict=True):
            stepped = of_row[place].value.converted("sitofp", FLOAT) * start[1]
            whole = multiply_add(weight_sums, start[0], stepped)
            out.row(row)[at] = multiply_add(whole, scales, biases)
