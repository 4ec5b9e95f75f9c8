"""The gated cells of dl4mt and of the tree encoders, with static or dynamic parameters.

They share one form. Gates read the input x and every state s_i. The first gates r_i reset the
states' terms in the candidate c = tanh(W x + b + sum r_i * (U_i s_i)), and the others mix c with
the states. `StaticMaps` and `DynamicMaps` both supply those terms, so a cell is written once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rattan.models.recurrent.cells import Cell, CellState
from rattan.runtime.kernels.activations import sigmoid, tanh
from rattan.runtime.linear import Linear, StepLinear
from rattan.runtime.precision import upcast


class Terms(NamedTuple):
    """Each tensor is (rows, width)."""

    gates: Sequence[Tensor]
    """Before the sigmoid."""
    direct: Tensor
    """W x + b"""
    resettable: Sequence[Tensor]
    """Each U_i s_i"""


def candidate_and_gates(terms: Terms) -> tuple[Tensor, list[Tensor]]:
    """The candidate c, and the gates that are left to mix it."""
    gates = [sigmoid(upcast(gate)) for gate in terms.gates]
    total = upcast(terms.direct)
    for reset, term in zip(gates, terms.resettable, strict=False):
        total = total + reset * upcast(term)
    return tanh(total), gates[len(terms.resettable) :]


def gru(terms: Terms, h: Tensor) -> Tensor:
    c, (u,) = candidate_and_gates(terms)
    return c + u * (h - c)


class StaticMaps(nn.Module):
    def __init__(self, input_width: int, width: int, *, states: int, gates: int) -> None:
        """An `input_width` of 0 is for a cell that reads only states."""
        super().__init__()
        self.width = width
        outputs = (gates + 1) * width
        self.input = Linear(input_width, outputs) if input_width else None
        self.bias = None if input_width else nn.Parameter(torch.zeros(outputs))
        self.states = nn.ModuleList(StepLinear(width, outputs, bias=False) for _ in range(states))

    def forward(self, input_proj: Tensor | None, *states: Tensor) -> Terms:
        """input_proj: `self.input(x)`, computed before the loop; states: (rows, width)"""
        products = [linear(state) for linear, state in zip(self.states, states, strict=True)]
        input_proj = self.bias if input_proj is None else input_proj
        assert input_proj is not None
        return summed_terms(input_proj, products, self.width)


def summed_terms(from_input: Tensor, from_states: Sequence[Tensor], width: int) -> Terms:
    """Combine products (rows, (gates + 1) * width), each with the candidate's part last."""
    sizes = [from_input.shape[-1] - width, width]
    gates, direct = from_input.split(sizes, dim=-1)
    resettable = []
    for product in from_states:
        for_gates, for_candidate = product.split(sizes, dim=-1)
        gates = gates + for_gates
        resettable.append(for_candidate)
    return Terms(gates.split(width, dim=-1), direct, resettable)


class DynamicMaps(nn.Module):
    """A meta network reads the cell's inputs and emits z, on which every matrix and bias depends:

        z = tanh(M inputs + m)    W(z) v = P (z * (Q v))    b(z) = C z

    An input's Q matrices and its share of M are one product, and so are a gate's P and C.
    """

    def __init__(self, input_width: int, width: int, *, states: int, gates: int, size: int) -> None:
        super().__init__()
        self.size = size
        has_input = bool(input_width)
        outputs = (gates + 2) * size
        self.input = Linear(input_width, outputs, bias=False) if has_input else None
        self.states = nn.ModuleList(StepLinear(width, outputs, bias=False) for _ in range(states))
        self.meta_bias = nn.Parameter(torch.ones(size))
        gate_inputs = (has_input + states + 1) * size
        self.gates = nn.ModuleList(StepLinear(gate_inputs, width, bias=False) for _ in range(gates))
        self.direct = StepLinear((has_input + 1) * size, width, bias=False)
        self.resettable = nn.ModuleList(StepLinear(size, width, bias=False) for _ in range(states))

    def forward(self, input_proj: Tensor | None, *states: Tensor) -> Terms:
        """As `StaticMaps.forward`."""
        projected, for_meta = self.project(input_proj, *states)
        return self.terms(projected, for_meta.tanh())

    def project(self, input_proj: Tensor | None, *states: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each input's Q v (rows, gates + 1, size), and M inputs + m (rows, size)."""
        products = [linear(state) for linear, state in zip(self.states, states, strict=True)]
        parts = [
            upcast(product).unflatten(-1, (-1, self.size)).split([len(self.gates) + 1, 1], dim=1)
            for product in ([] if input_proj is None else [input_proj]) + products
        ]
        return [q for q, _ in parts], sum((for_meta[:, 0] for _, for_meta in parts), self.meta_bias)

    def terms(self, projected: Sequence[Tensor], z: Tensor) -> Terms:
        *for_gates, for_candidate = zip(
            *((z[:, None] * q).unbind(1) for q in projected), strict=True
        )
        states = len(self.states)
        for_direct, for_states = for_candidate[:-states], for_candidate[-states:]
        return Terms(
            [gate(*scaled, z) for gate, scaled in zip(self.gates, for_gates, strict=True)],
            self.direct(*for_direct, z),
            [linear(scaled) for linear, scaled in zip(self.resettable, for_states, strict=True)],
        )

    def initialise(self) -> None:
        """Keep each factor's output near unit size: a product of three small ones would vanish."""
        factors = [linear for linear in (self.input, *self.states) if isinstance(linear, Linear)]
        all_inputs = sum(linear.weight.shape[1] for linear in factors)
        for linear in factors:
            nn.init.normal_(linear.weight[: -self.size], std=linear.weight.shape[1] ** -0.5)
            nn.init.normal_(linear.weight[-self.size :], std=all_inputs**-0.5)
        for linear in (*self.gates, self.direct, *self.resettable):
            assert isinstance(linear, Linear)
            nn.init.normal_(linear.weight, std=self.size**-0.5)
            if linear not in self.resettable:
                nn.init.zeros_(linear.weight[:, -self.size :])


Maps = StaticMaps | DynamicMaps


def build_maps(input_width: int, width: int, *, states: int, gates: int, size: int | None) -> Maps:
    """Dynamic if z has a `size`."""
    if size is None:
        return StaticMaps(input_width, width, states=states, gates=gates)
    return DynamicMaps(input_width, width, states=states, gates=gates, size=size)


class Dl4mtGru(Cell):
    """The GRU that resets after the matrix, for inputs that are all known before the loop."""

    state_parts = 1

    def __init__(self, input_width: int, width: int, *, meta_size: int | None = None) -> None:
        super().__init__(0, width, 0)
        self.maps = build_maps(input_width, width, states=1, gates=2, size=meta_size)

    def start_copying(self, part: int, *, of: int) -> None:
        """Put out mostly one `part` of the input, if that consists `of` so many as wide as this."""
        linear, width = self.maps.input, self.width
        if linear is not None and linear.bias is not None and linear.weight.shape[1] == of * width:
            # A little under 1, where the candidate's tanh is still nearly straight.
            linear.weight.data[2 * width :] = 0.7 * torch.eye(of * width).split(width)[part]
            # The update gate then keeps only a quarter of the old state.
            linear.bias.data[width : 2 * width] = -1

    def project(self, *early: Tensor) -> Tensor:
        assert self.maps.input is not None
        input_projs: Tensor = self.maps.input(*early)
        return input_projs

    def forward(
        self, input_proj: Tensor | None, late: Sequence[Tensor], state: CellState
    ) -> CellState:
        return (gru(self.maps(input_proj, *state), *state),)
