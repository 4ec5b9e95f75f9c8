"""Training on the JIT's kernels, against PyTorch's own gradients in float64."""

from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from rattan.data.batches import NO_PADDING
from rattan.runtime import scan as scan_module
from rattan.runtime.jit import float_matmul
from rattan.runtime.linear import StepLinear, set_precision
from rattan.runtime.scan import scan
from rattan.training.train_step import CUDA_GRAPH_PADDING
from tests.helpers import (
    PAIRS,
    batch_loss,
    batch_of,
    gradients_of,
    name_of,
    random_network,
    train_step_of,
)

VARIANTS = [
    {"preset": "rnn", "num_layers": 2},
    {"preset": "dl4mt", "attention_query": "previous"},
    {"preset": "iwslt15"},
    {"preset": "wmt16-gnmt-4"},
    {"preset": "nmt", "unit_type": "gru", "attention": "dot", "residual": True},
]


@pytest.fixture
def untraced(monkeypatch):
    """Called for each scan that runs in PyTorch."""
    monkeypatch.setattr(scan_module, "stepping", spy := Mock(wraps=scan_module.stepping))
    return spy


@pytest.mark.parametrize(("width", "tile"), [(6, (2, 8)), (32, (2, 8)), (32, (4, 16))])
@pytest.mark.parametrize("settings", VARIANTS, ids=name_of)
def test_gradients_are_those_of_pytorch(settings, width, tile, untraced, monkeypatch):
    monkeypatch.setattr(float_matmul, "tile", lambda: float_matmul.Tile(*tile))
    batches = [batch_of(PAIRS, NO_PADDING), batch_of(PAIRS * 3, CUDA_GRAPH_PADDING)]
    results = []
    for dtype in (torch.float32, torch.float64):
        assert not untraced.called
        network = random_network(dtype=dtype, num_units=width, dropout=0.2, spread=0.3, **settings)
        torch.manual_seed(0)
        for batch in batches:
            loss = batch_loss(network, batch)
            results.append(gradients_of(loss, network) | {"loss": loss.detach()})
            for parameter in network.parameters():
                # A program must hold on to no weight.
                parameter.data.mul_(0.9)
    assert untraced.called
    assert_close(results[:2], results[2:], rtol=1e-3, atol=2e-4, check_dtype=False)


def test_a_users_odd_calls_give_what_pytorch_does():
    bigru = random_network(dtype=torch.float32, preset="rnn").encoder
    inputs = torch.randn(9, 3, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    is_real = torch.ones(9, 3, dtype=torch.bool)
    outputs = bigru.read(inputs, is_real)
    assert_close(bigru.read(inputs.double(), is_real).float(), outputs)
    with pytest.raises(ValueError, match="zip"):
        bigru.read(inputs, is_real[:3])
    recomputed = checkpoint(bigru.read, inputs, is_real, use_reentrant=False)
    _in_the_freed_memory = [torch.full((9, 3, 2), torch.nan) for _ in range(200)]
    assert_close(*(torch.autograd.grad(one.sum(), inputs) for one in (recomputed, outputs)))


@pytest.mark.parametrize(("preset", "compiles"), [("rnn", False), ("transformer", True)])
def test_a_long_run_waits_for_the_compiler_only_if_it_has_work(preset, compiles):
    network = random_network(dtype=torch.float32, preset=preset, num_units=8, num_train_steps=10**6)
    train_step = train_step_of(network, precision="float32")
    train_step.plan_compilation(0, None)
    assert train_step.will_compile == compiles


class Cell(nn.Module):
    def __init__(self, equation):
        super().__init__()
        self.equation, self.map = equation, StepLinear(4, 4)
        self.gain = nn.Parameter(torch.linspace(1, 2, 4))
        nn.init.normal_(self.map.weight, generator=torch.Generator().manual_seed(0))

    def forward(self, h, x, shared):
        h = self.equation(self, self.map(h).tanh(), x, shared)
        return h, h


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("equation", "is_traced"),
    [
        (lambda cell, h, x, shared: h * x - h.detach() * h, True),
        (lambda cell, h, x, shared: torch.cat([h.split(3, -1)[0], x.split(3, -1)[1]], -1), True),
        (lambda cell, h, x, shared: x, True),
        (lambda cell, h, x, shared: h * cell.gain + x, False),
        (lambda cell, h, x, shared: h * shared + x, False),
        (lambda cell, h, x, shared: h * x.split(1, -1)[0], False),
        (lambda cell, h, x, shared: nn.functional.layer_norm(h + x, (4,)), False),
        (lambda cell, h, x, shared: nn.functional.silu(h + x), False),
    ],
)
def test_a_step_is_differentiated_rightly_or_left_to_pytorch(
    equation, is_traced, reverse, untraced
):
    results = []
    for dtype in (torch.float32, torch.float64):
        cell = Cell(equation).to(dtype)
        set_precision(cell, dtype)
        torch.manual_seed(0)
        given = [torch.randn(*shape, 4).to(dtype).requires_grad_() for shape in ([3], [5, 3], [3])]
        last, outputs = scan(
            Cell.forward, cell, given[0], (given[1],), (given[2],), reverse=reverse
        )
        if not results:
            assert untraced.called != is_traced
        loss = last.sin().sum() + outputs.cumsum(0).square().sum()
        wrt = [*given, *cell.parameters()]
        results.append([outputs, *torch.autograd.grad(loss, wrt, materialize_grads=True)])
    assert_close(*results, rtol=1e-3, atol=1e-3, check_dtype=False)
