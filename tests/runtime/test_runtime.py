from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from rattan.data.batches import NO_PADDING
from rattan.runtime import compilation
from rattan.runtime.cuda_graphs import restore_state
from rattan.runtime.dropout import Dropout
from rattan.runtime.kernels.gemm import suits_onednn
from rattan.runtime.linear import (
    Linear,
    StepLinear,
    prepared_for_inference,
    set_precision,
)
from rattan.runtime.machine import Machine
from rattan.runtime.scan import scan
from rattan.training.loss import summed_cross_entropy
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

CPU = Machine(torch.device("cpu"), "float32", 1)


def flat(gradients):
    return torch.cat([gradient.flatten().double() for gradient in gradients.values()])


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 3e-2), (torch.float16, 5e-3)]
)
@pytest.mark.parametrize("attention", ["scaled_luong", "normed_bahdanau"])
def test_lower_precisions_only_round(dtype, tolerance, attention):
    exact = random_network(num_units=16, attention=attention)
    expected = flat(gradients_of(batch_loss(exact, batch_of()), exact))
    network = random_network(num_units=16, attention=attention, dtype=torch.float32)
    set_precision(network, dtype)
    found = flat(gradients_of(batch_loss(network, batch_of()), network))
    assert (found - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize(
    "variant",
    [
        {"encoder_type": "uni", "attention": "none", "forget_bias": -0.5},
        {"encoder_type": "bi", "num_layers": 4, "dropout": 0.3},
        {
            "encoder_type": "gnmt",
            "attention_architecture": "gnmt",
            "num_layers": 3,
            "residual": True,
        },
    ],
    ids=name_of,
)
@pytest.mark.parametrize(
    ("pairs", "padding"),
    [(PAIRS, NO_PADDING), (PAIRS, CUDA_GRAPH_PADDING), (PAIRS[:1], NO_PADDING)],
)
def test_the_lstm_kernel_agrees_with_the_scan(variant, pairs, padding, monkeypatch):
    kernel = Mock(wraps=torch.lstm)
    monkeypatch.setattr(torch, "lstm", kernel)
    results = []
    for dtype in (torch.float64, torch.float32):
        assert not kernel.called
        network = random_network(dtype=dtype, **variant)
        torch.manual_seed(0)
        results.append(flat(gradients_of(batch_loss(network, batch_of(pairs, padding)), network)))
    assert kernel.called == suits_onednn(torch.ones(1))
    assert_close(*results, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("architecture", ["standard", "gnmt"])
@torch.no_grad()
def test_tokens_are_looked_up_only_while_the_weights_are_frozen(architecture):
    network = random_network(dtype=torch.float32, attention_architecture=architecture).eval()
    for _ in range(2):
        network.target_embedding.weight.mul_(-2)
        expected = network(batch_of()).features
        with prepared_for_inference(network, torch.float32):
            assert_close(network(batch_of()).features, expected)
            network.target_embedding.weight.add_(1)
            assert_close(network(batch_of()).features, expected)
        assert not torch.allclose(network(batch_of()).features, expected)


@pytest.mark.parametrize(
    ("dtype", "entries", "tolerance"), [(torch.float64, 7, 1e-7), (torch.float32, 2050, 1e-4)]
)
def test_loss_in_chunks_agrees_with_plain_cross_entropy(dtype, entries, tolerance):
    torch.manual_seed(0)
    projection = Linear(5, entries, bias=False).to(dtype)
    nn.init.normal_(projection.weight)
    set_precision(projection, dtype)
    features = torch.randn(40, 50, 5, dtype=dtype, requires_grad=True)
    labels, is_label = torch.randint(entries, (40, 50)), torch.rand(40, 50) < 0.7
    logits = features[is_label] @ projection.weight.T
    expected = 3 * nn.functional.cross_entropy(logits, labels[is_label], reduction="sum")
    found = 3 * summed_cross_entropy(features, projection, labels, is_label)
    inputs = (features, projection.weight)
    assert_close(found, expected)
    gradients = (torch.autograd.grad(total, inputs) for total in (found, expected))
    assert_close(*gradients, rtol=tolerance, atol=tolerance)


def test_a_map_called_twice_in_a_step_is_refused():
    linear = StepLinear(2, 2)
    with pytest.raises(RuntimeError, match="once a step"):
        scan(lambda f, h, x: (f(f(h)), x), linear, torch.ones(1, 2), (torch.ones(3, 1, 2),))
    assert linear.kernel is None


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_its_share_and_the_mean(rate):
    torch.manual_seed(0)
    dropout, ones = Dropout(rate), torch.ones(501, 999)
    dropped = dropout.apply(ones, dropout.draw(ones.shape, ones.device))
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)


def test_restoring_state_leaves_no_trace():
    tensor, generator_state = torch.ones(3), torch.get_rng_state()
    with restore_state([tensor], CPU):
        tensor.normal_()
    assert torch.equal(tensor, torch.ones(3))
    assert torch.equal(torch.get_rng_state(), generator_state)


def test_the_thread_limit_holds_only_while_in_use():
    before = torch.get_num_threads()
    with Machine(torch.device("cpu"), "float32", before + 1).in_use():
        assert torch.get_num_threads() == before + 1
    assert torch.get_num_threads() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "variant",
    [
        {"attention": "scaled_luong", "encoder_type": "bi"},
        {"attention": "normed_bahdanau", "attention_architecture": "gnmt_v2", "unit_type": "gru"},
        {"attention": "dot", "unit_type": "layer_norm_lstm", "attention_query": "previous"},
    ],
    ids=str,
)
@pytest.mark.usefixtures("no_traced_scan")
def test_compiled_steps_agree_with_eager_ones_and_serve_every_shape(variant):
    network = random_network(dtype=torch.float32, num_units=16, dropout=0.3, **variant)
    train_step = train_step_of(network, precision="float32")
    train_step.compile_from = 0
    train_step(0)
    assert train_step.is_compiled
    for batch in (batch_of(), batch_of(PAIRS * 3, CUDA_GRAPH_PADDING), batch_of(PAIRS[1:])):
        results = []
        for mode in (nullcontext, compilation.compiling):
            torch.manual_seed(0)
            with mode(), torch.compiler.set_stance("fail_on_recompile"):
                loss = batch_loss(network, batch)
                results.append((loss, gradients_of(loss, network)))
        assert_close(*results, rtol=1e-3, atol=1e-4)
