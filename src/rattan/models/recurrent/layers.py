"""A cell with its dropout and residual connection, and stacks of those."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from rattan.models.recurrent.cells import Cell, CellState, Lstm, build_cell
from rattan.runtime.dropout import Dropout
from rattan.runtime.kernels.lstm import lstm_over_sequence, suits_lstm_kernel
from rattan.runtime.linear import MixedPrecisionModule, joined
from rattan.runtime.scan import scan, suits_twin
from rattan.settings.schema import ModelSettings


class Layer(MixedPrecisionModule):
    def __init__(self, cell: Cell, dropout: float, *, residual: bool = False) -> None:
        super().__init__()
        self.cell = cell
        self.dropout = Dropout(dropout)
        self.residual = residual

    def forward(
        self,
        inputs: Tensor,
        *beside: Tensor,
        state: CellState | None = None,
        is_real: Tensor | None = None,
        reverse: bool = False,
    ) -> tuple[Tensor, CellState]:
        """Run over a sequence whose inputs are all known.

        inputs, beside: (time, batch, ...), joined; a residual layer adds only `inputs`
        is_real: (time, batch); at padding, which comes last, the state stands still
        Returns the outputs (time, batch, width) and the last state.
        """
        cell, early = self.cell, self._dropped(inputs, *beside)
        start = state or cell.zero_state(inputs[0])
        pads_only_zeros = state is None or is_real is None
        suits_kernel = self.training and pads_only_zeros and suits_lstm_kernel(early[0], cell.width)
        if type(cell) is Lstm and suits_kernel:
            outputs, state = lstm_over_sequence(
                joined(early), cell.weights_for_kernel(), start, is_real, reverse=reverse
            )
        else:
            steps = cell.project(*early), _as_weights(is_real, start)
            state, outputs = scan(_step, cell, start, steps, reverse=reverse)
        return self.add_residual(outputs, inputs), state

    def add_residual(self, outputs: Tensor, inputs: Tensor) -> Tensor:
        return outputs + inputs if self.residual else outputs

    def project_inputs(self, *early: Tensor) -> Tensor:
        """Drop out and project the early inputs (..., batch, width)."""
        return self.cell.project(*self._dropped(*early))

    def _dropped(self, *early: Tensor) -> list[Tensor]:
        return [self.dropout(part.to(self.dtype), self.training) for part in early]

    def draw_mask(self, like: Tensor, width: int) -> Tensor | None:
        """A dropout mask (time, batch, width) for the steps of `like`, or None if none is due."""
        if not (self.training and self.dropout.rate):
            return None
        return self.dropout.draw((*like.shape[:2], width), like.device)

    def step(
        self, input_proj: Tensor | None, late: Tensor, dropout_mask: Tensor | None, state: CellState
    ) -> tuple[Tensor, CellState]:
        """One step inside another module's scan, on a late input (batch, late_width)."""
        state = self.cell(input_proj, [self.dropout.apply(late, dropout_mask)], state)
        return self.add_residual(state[0], late), state


class Stack(nn.Module):
    """Layers run one after another, each over the whole sequence."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def __iter__(self) -> Iterator[Layer]:
        return (layer for layer in self.layers if isinstance(layer, Layer))

    def forward(
        self,
        inputs: Tensor,
        *beside: Tensor,
        states: Sequence[CellState] | None = None,
        is_real: Tensor | None = None,
    ) -> tuple[Tensor, tuple[CellState, ...]]:
        """As `Layer.forward`, with a state for each layer. Every layer reads `beside`."""
        last_states = []
        for index, layer in enumerate(self):
            start = None if states is None else states[index]
            inputs, state = layer(inputs, *beside, state=start, is_real=is_real)
            last_states.append(state)
        return inputs, tuple(last_states)

    def step(
        self, inputs: Tensor, *beside: Tensor, states: Sequence[CellState]
    ) -> tuple[Tensor, tuple[CellState, ...]]:
        """One step of `forward`, on inputs (batch, ...)."""
        stepped = []
        for layer, state in zip(self, states, strict=True):
            stepped.append(layer.cell(layer.project_inputs(inputs, *beside), (), state))
            inputs = layer.add_residual(stepped[-1][0], inputs)
        return inputs, tuple(stepped)


def build_stack(
    input_widths: Sequence[int], settings: ModelSettings, *, first_residual: int = 1
) -> Stack:
    """A layer for each input width. With `settings.residual`, all from `first_residual` add."""
    return Stack(
        [
            Layer(
                build_cell(width, 0, settings),
                settings.dropout,
                residual=settings.residual and index >= first_residual,
            )
            for index, width in enumerate(input_widths)
        ]
    )


def both_ways(
    right: Layer, left: Layer, inputs: Sequence[Tensor], is_real: Tensor, *, needs_states: bool
) -> tuple[list[Tensor], list[CellState]]:
    """As `Layer.forward` from zeros, by one layer rightward and by the other leftward.

    inputs: (time, batch, ...), for each layer
    needs_states: if not, the rightward layer's last state may be that after the padding
    Returns each layer's outputs (time, batch, width), and each one's last state.
    """
    if not suits_twin(right.cell):
        # Going right, padding comes last, where it can harm no output.
        rightward = right(inputs[0], is_real=is_real if needs_states else None)
        leftward = left(inputs[1], is_real=is_real, reverse=True)
        return [rightward[0], leftward[0]], [rightward[1], leftward[1]]
    # The leftward half reads its sentences backwards, as so many more rows of the batch.
    input_projs = torch.cat(
        [right.project_inputs(inputs[0]), left.project_inputs(inputs[1]).flip(0)], dim=1
    )
    start = right.cell.zero_state(input_projs[0])
    weights = _as_weights(torch.cat([is_real, is_real.flip(0)], dim=1), start)
    last, outputs = scan(_step, right.cell, start, (input_projs, weights), twin=left.cell)
    rightward, leftward = outputs.chunk(2, dim=1)
    return (
        [right.add_residual(rightward, inputs[0]), left.add_residual(leftward.flip(0), inputs[1])],
        [*zip(*(part.chunk(2) for part in last), strict=True)],
    )


def _as_weights(is_real: Tensor | None, state: CellState) -> Tensor | None:
    return None if is_real is None else is_real[..., None].to(state[0].dtype)


def _step(
    cell: Cell, state: CellState, input_proj: Tensor, is_real: Tensor | None
) -> tuple[CellState, Tensor]:
    stepped: CellState = cell(input_proj, (), state)
    if is_real is None:
        return stepped, stepped[0]
    held = tuple(torch.lerp(old, new, is_real) for old, new in zip(state, stepped, strict=True))
    return held, stepped[0]
