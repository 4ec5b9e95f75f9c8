"""The int8 kernels, and the tracing that puts whole steps on them."""

import numpy as np
import pytest
import torch
from llvmlite import binding
from torch import nn
from torch.testing import assert_close

from rattan.data.batches import pad_source
from rattan.data.encoded import EncodedCorpus
from rattan.runtime.jit import matmul
from rattan.runtime.jit.compiler import Layout, kernel_module, optimized
from rattan.runtime.jit.program import Program
from rattan.runtime.kernels.int8 import Int8Linear
from rattan.runtime.linear import prepare_for_inference
from tests.helpers import batch_of, name_of, random_network
from tests.models.test_tree import HEADS, pairs_of, tree_of

F = nn.functional
TRANSFORMER = {"preset": "transformer"}
SEQUENTIAL = [
    {"preset": "rnn"},
    {"preset": "iwslt15"},
    {"preset": "nmt", "unit_type": "gru"},
    {"preset": "wmt16-gnmt-4"},
    {"preset": "dl4mt", "attention_query": "previous"},
    {"unit_type": "layer_norm_lstm"},
    {"attention": "dot", "residual": True},
    TRANSFORMER,
    TRANSFORMER | {"transformer_family": "marian", "activation": "swish"},
    TRANSFORMER | {"transformer_family": "t5", "activation": "gated_gelu", "head_size": 5},
]
OTHERS = [
    {"preset": "constituency-dynamic"},
    {"preset": "constituency", "lexicalise_nodes": True},
    {"preset": "dependency"},
    {"preset": "rnn", "encoder_type": "dependency", "meta_size": 5},
    {"preset": "dependency-sequences"},
    TRANSFORMER | {"parent_scaled_heads": 2},
]

pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.mark.parametrize("tile", matmul.usable_tiles(), ids=lambda tile: tile.add_products.__name__)
@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 64, 64), (7, 130, 75), (241, 3, 1)])
def test_a_matmul_is_close_and_each_row_is_as_it_is_alone(tile, rows, inputs, outputs):
    torch.manual_seed(0)
    weight, bias = torch.randn(outputs, inputs), torch.randn(outputs)
    sizes = torch.tensor([1, 1000, 0, 0.01]).repeat(rows)[:rows, None]
    given, linear = sizes * torch.randn(rows, inputs), Int8Linear(weight, bias, tile)
    found = linear.multiply(given)
    bound = 0.06 * given.norm(dim=1, keepdim=True) * weight.abs().amax(dim=1) + 1e-6
    assert ((found - F.linear(given, weight, bias)).abs() < bound).all()
    assert torch.equal(torch.cat([linear.multiply(row) for row in given.split(1)]), found)


@pytest.mark.parametrize("tile", matmul.usable_tiles(), ids=lambda tile: tile.add_products.__name__)
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_products_do_not_overflow(tile, sign):
    given = torch.ones(1, 4096).index_fill(1, torch.tensor(0), 0)
    found = Int8Linear(torch.full((3, 4096), float(sign)), None, tile).multiply(given)
    assert_close(found, torch.full((1, 3), sign * 4095.0), rtol=0.01, atol=0)


@pytest.mark.parametrize("tile", matmul.usable_tiles(), ids=lambda tile: tile.add_products.__name__)
def test_rounding_never_takes_a_sum_past_16_bits(tile):
    weight = torch.rand(4000, 16, generator=torch.Generator().manual_seed(0)) + 1
    given = torch.ones(1, 16).index_fill(1, torch.tensor(0), 0)
    found = Int8Linear(weight, None, tile).multiply(given)
    assert_close(found, given @ weight.T, rtol=0.04, atol=0)


@pytest.mark.parametrize("tile", matmul.usable_tiles(), ids=lambda tile: tile.add_products.__name__)
def test_large_inputs_with_small_weights_do_not_spoil_the_rounding(tile):
    torch.manual_seed(0)
    sizes, weight, given = torch.logspace(-2, 2, 64), torch.randn(80, 64), torch.randn(9, 64)
    found = Int8Linear(weight / sizes, None, tile).multiply(given * sizes)
    assert (found - given @ weight.T).norm() < 0.02 * found.norm()


@pytest.mark.parametrize("width", [7, 64])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sigmoid() * x.tanh() - 2 * x,
        lambda x: F.gelu(x, approximate="tanh") + F.silu(x) + F.relu(x),
        lambda x: torch.cat([x, x * x], dim=-1).split(3, -1)[1],
        lambda x: F.layer_norm(x, x.shape[-1:], torch.arange(float(x.shape[-1])), eps=1e-5),
        lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-6),
        lambda x: torch.lerp(x, x * 3, x.split(1, -1)[0].sigmoid()),
    ],
)
def test_a_program_gives_what_torch_does_for_any_number_of_rows(function, width):
    torch.manual_seed(0)
    program = Program(function, (torch.empty(2, width),))
    given = torch.randn(9, width) * torch.logspace(-3, 3, 9)[:, None]
    assert_close(program([given]), function(given), rtol=1e-4, atol=1e-5)


def steps_of(network, source, tokens):
    _, memory, state = network.encode(source)
    steps = []
    for latest in tokens:
        logits, _, state = network.step(latest, memory, state)
        steps.append(logits[:, :11])
    return torch.stack(steps)


@pytest.mark.parametrize("settings", SEQUENTIAL, ids=name_of)
def test_steps_and_scans_are_traced_whole_and_come_close_to_float32(settings):
    network = random_network(dtype=torch.float32, num_units=32, spread=0.2, **settings).eval()
    batch = batch_of()
    expected = network(batch)
    logits = network.projection(expected.features)
    prepare_for_inference(network, torch.int8)
    found = network(batch)
    assert (
        steps_of(network, batch.source, batch.target[:-1]) - logits
    ).norm() < 0.05 * logits.norm()
    assert (found.features - expected.features).norm() < 0.05 * expected.features.norm()
    if expected.attention is not None:
        assert_close(found.attention, expected.attention, rtol=0, atol=0.02)
    programs = [one for module in network.modules() for one in module.programs.values()]
    assert len(programs) > 1
    assert None not in programs


@pytest.mark.parametrize("settings", SEQUENTIAL + OTHERS, ids=name_of)
def test_a_sentences_logits_are_exactly_the_same_in_any_batch(settings):
    network = random_network(dtype=torch.float32, num_units=20, spread=0.4, **settings)
    prepare_for_inference(network, torch.int8)
    random = np.random.default_rng(0)
    pairs = [(random.integers(3, 11, length).tolist(), [3]) for length in (1, 5, 18, 41, 7, 70, 3)]
    if network.encoder.reads:
        chains = [list(range(length)) for length in (19, 45)]
        pairs, _ = pairs_of(network, list(map(tree_of, [*HEADS, *chains])))
    sources = EncodedCorpus.of(pairs, network.encoder.reads).source
    tokens = torch.from_numpy(random.integers(3, 11, (4, len(pairs))))
    together = steps_of(network, pad_source(sources, np.arange(len(pairs))), tokens)
    for row in range(len(pairs)):
        alone = steps_of(network, pad_source(sources, np.array([row])), tokens[:, row, None])
        assert torch.equal(alone[:, 0], together[:, row])


@pytest.mark.parametrize(
    ("feature", "processor", "instruction"),
    [
        ("avx512vnni", "znver4", "vpdpbusd"),
        ("avxvnni", "alderlake", "vpdpbusd"),
        ("avx2", "haswell", "vpmaddubsw"),
    ],
)
def test_each_x86_kernel_compiles_to_its_instruction_on_any_machine(
    feature, processor, instruction
):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("x86_64-linux").create_target_machine(cpu=processor)
    module = kernel_module(matmul.multiply, (Layout(True, 1),) * 4, tile=matmul.TILES[feature])
    assert instruction in machine.emit_assembly(optimized(module, machine))
