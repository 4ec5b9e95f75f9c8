"""The kernel of a matmul in float32, for the few rows of one time step in training."""

from typing import NamedTuple

from rattan.runtime.jit.compiler import processor_features
from rattan.runtime.jit.ir import Array, Value, Variable, loop, multiply_add
from rattan.runtime.jit.matmul import rows_of_tiles


class Tile(NamedTuple):
    """As much of the result as a processor's registers hold."""

    vectors: int
    lanes: int
    heights: tuple[int, ...] = (2, 4, 6)
    """The lower ones are for the last rows."""

    @property
    def columns(self) -> int:
        return self.vectors * self.lanes


def tile() -> Tile:
    return Tile(4, 16) if "avx512f" in processor_features() else Tile(2, 8)


def multiply(out: Array, inputs: Array, panels: Array, bias: Array, *, tile: Tile) -> None:
    """panels: (outputs / columns, inputs * columns), the weights of so many outputs side by side"""
    lanes, offsets = tile.lanes, range(0, tile.columns, tile.lanes)
    for panel, rows in rows_of_tiles(out.rows, panels.rows, tile.heights):
        weights, column = panels.row(panel), panel * tile.columns
        starts = [inputs.row(row) for row in rows]
        sums = [[Variable(bias.start.load(column + at, lanes)) for at in offsets] for _ in rows]
        for at in loop(inputs.width):
            vectors = [weights.load(at * tile.columns + offset, lanes) for offset in offsets]
            for start, of_row in zip(starts, sums, strict=True):
                given: Value = start[at].spread(lanes)
                for total, vector in zip(of_row, vectors, strict=True):
                    total.value = multiply_add(given, vector, total.value)
        for row, of_row in zip(rows, sums, strict=True):
            for offset, total in zip(offsets, of_row, strict=True):
                out.row(row)[column + offset] = total.value
