"""Whatever becomes of PyTorch's private operators, public ones give the same results."""

import re
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import rattan
from rattan.runtime.kernels.probe import Probe
from rattan.runtime.linear import Linear, prepare_for_inference
from tests.helpers import batch_loss, batch_of, gradients_of, random_network

OPERATORS = [
    (torch.ops.mkldnn, "_linear_pointwise"),
    (torch.ops.mkldnn, "_reorder_linear_weight"),
    (torch.ops.mkldnn, "_is_mkldnn_bf16_supported"),
]


def missing(*_):
    raise AttributeError


def wrong(*_):
    return torch.zeros(1, 32)


@pytest.fixture(params=[[one] for one in OPERATORS] + [OPERATORS], ids=lambda some: some[-1][1])
def break_operators(request, monkeypatch):
    def spoil(fault):
        for probe in Probe.all:
            monkeypatch.setattr(probe, "result", None)
        for owner, name in request.param:
            stand_in = Mock(side_effect=fault, default=fault)
            monkeypatch.setattr(owner, name, stand_in, raising=False)

    return spoil


@pytest.mark.parametrize("fault", [missing, wrong])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_inference_falls_back(break_operators, fault, dtype):
    torch.manual_seed(0)
    linear, inputs = Linear(512, 1024), torch.randn(40, 512)
    nn.init.normal_(linear.weight)
    expected = inputs @ linear.weight.detach().T
    break_operators(fault)
    prepare_for_inference(linear, dtype)
    for rows in (1, 2, 40):
        assert (linear(inputs[:rows]) - expected[:rows]).norm() < 0.03 * expected[:rows].norm()


def test_training_falls_back(break_operators):
    network = random_network(dtype=torch.float32)
    expected = gradients_of(batch_loss(network, batch_of()), network)
    break_operators(missing)
    assert_close(gradients_of(batch_loss(network, batch_of()), network), expected)


def test_no_other_package_calls_a_private_operator():
    private = re.compile(r"torch\.ops\.|torch\._(?!dynamo|inductor import list_options)")
    users = [
        path
        for path in Path(rattan.__file__).parent.rglob("*.py")
        if private.search(path.read_text("utf-8"))
    ]
    assert {path.parent.name for path in users} == {"kernels"}
