"""The GPU path: on an emulated GPU everywhere, and on a real one under `make gpu-check`."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from types import SimpleNamespace
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rattan
from rattan.data.encoded import Sentences
from rattan.errors import RattanWarning
from rattan.models.transformer.sublayers import padding_scores
from rattan.runtime import compilation, cuda_graphs
from rattan.runtime.cuda_graphs import CudaGraphCache
from rattan.runtime.kernels.gemm import BatchedLinear
from rattan.runtime.linear import prepare_for_inference
from rattan.runtime.machine import Machine, choose_device
from rattan.search.batching import Searcher
from rattan.search.ensemble import Ensemble, Step
from rattan.search.guidance import Guidance
from rattan.settings.resolve import preset_names
from rattan.training.optim.rules import Muon
from rattan.training.setup.cost_model import nominal_flops
from rattan.training.train_step import CUDA_GRAPH_PADDING
from tests.gpu_emulator import EmulatedGpu, OneDevice
from tests.helpers import (
    PAIRS,
    batch_loss,
    batch_of,
    gradients_of,
    metrics_of,
    random_network,
    train,
    train_step_of,
)
from tests.models.test_tree import HEADS, pairs_of, tree_of

# A fallback hides a fault, so it fails any test that does not expect one.
pytestmark = pytest.mark.filterwarnings("error:CUDA graphs", "error:cannot compile")

CPU = Machine(torch.device("cpu"), "float32", 1)
SMALL = {"num_units": 8, "batch_size": 8, "dropout": 0, "word_dropout": 0, "precision": "float32"}
SMALL |= {"subword_option": "none", "decay_scheme": "none", "learning_rate": 0.02, "beam_width": 2}
# Adam and Muon would make a full step of the rounding in a gradient that should be zero.
SMALL |= {"optimizer": "sgd", "init_weight": 0.3, "steps_per_stats": 4, "tgt_max_len_infer": 7}
RECIPES = {name: {"preset": name} for name in preset_names()} | {
    "pascal": {"preset": "transformer", "parent_scaled_heads": 2},
    "recurrent-meta": {"preset": "rnn", "encoder_type": "dependency", "meta_size": 3},
    "tree-residual": {"preset": "rnn", "encoder_type": "constituency"},
}


@pytest.fixture
def emulated(monkeypatch):
    return EmulatedGpu(monkeypatch)


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def switch_to_gpu(request, monkeypatch):
    """Call it once the CPU's results are in. It gives the name of the device."""

    def switch():
        if request.param == "cuda":
            return "cuda"
        EmulatedGpu(monkeypatch)
        return "cpu"

    return switch


@pytest.fixture
def replays(monkeypatch):
    """The shapes that were replayed after their check, and so for real."""
    found, call = [], CudaGraphCache.__call__

    def counting(cache, argument):
        found.extend(cache._checked & {cuda_graphs._shapes(argument)})
        return call(cache, argument)

    monkeypatch.setattr(CudaGraphCache, "__call__", counting)
    return found


def small_step(preset, device="cpu", cuda_graphs=True, precision="float32", **settings):
    """With the preset's own optimizer and dropout, on batches that differ but pad alike."""
    settings = {"dropout": 0.2, "batch_size": 3, "learning_rate": 0.01, "spread": 0.3} | settings
    network = random_network(dtype=torch.float32, num_units=8, **RECIPES[preset], **settings)
    pairs = PAIRS + [(target, source[:3]) for source, target in PAIRS]
    if network.encoder.reads:
        pairs, _ = pairs_of(network, list(map(tree_of, HEADS)))
    pairs = [(source, target[:3]) for source, target in pairs if len(source) <= 8]
    return train_step_of(network, pairs, precision, device, cuda_graphs=cuda_graphs)


def state_after(train_step, steps=6):
    for step in range(steps):
        train_step(step)
    return train_step.state_dict()


@pytest.mark.parametrize("compiling", ["off", pytest.param("on", marks=pytest.mark.slow)])
@pytest.mark.parametrize("preset", RECIPES)
def test_every_preset_trains_resumes_and_searches_as_on_the_cpu(
    tmp_path, trees, switch_to_gpu, replays, preset, compiling
):
    files = {"train": trees["dev"], "dev": trees["dev"]}
    settings = SMALL | RECIPES[preset] | {"batch_size": 40}
    sources = list(rattan.read_trees(trees["dev"][0]))[:2] * 5
    cpu = train(files, tmp_path / "cpu", **settings, num_train_steps=6)
    expected = cpu.alternatives(sources, 2)

    settings |= {"device": switch_to_gpu(), "compile": compiling}
    for steps in (2, 6):
        gpu = train(files, tmp_path / "gpu", **settings, num_train_steps=steps)
    assert replays
    assert_close(gpu.network.weights(), cpu.network.weights(), rtol=1e-3, atol=1e-4)
    replays.clear()
    for found, wanted in zip(gpu.alternatives(sources, 2, batch_size=1), expected, strict=True):
        assert [one.text for one in found] == [one.text for one in wanted]
        assert found[0].score == pytest.approx(wanted[0].score, abs=1e-3)
    assert replays


@pytest.mark.parametrize(
    "search",
    [
        {"infer_mode": "greedy"},
        {"beam_width": 3, "coverage_penalty_weight": 0.2, "length_penalty": "gnmt"},
        {"beam_width": 3, "block_ngram_repeat": 2},
    ],
)
@pytest.mark.parametrize("preset", ["iwslt15", "rnn", "transformer"])
def test_batches_that_shrink_search_as_on_the_cpu(switch_to_gpu, replays, preset, search):
    networks = [
        random_network(dtype=torch.float32, num_units=8, seed=seed, preset=preset, **search).eval()
        for seed in (0, 1)
    ]
    random = np.random.default_rng(0)
    sources = [random.integers(3, 7, random.integers(1, 8)).tolist() for _ in range(35)]
    guidance = [Guidance(banned=source[:1]) for source in sources]

    def found_on(machine):
        searcher, on_device = Searcher(networks, machine), machine.device
        for network in networks:
            network.to(on_device)
        return [
            searcher.search(
                Sentences.of(sources[:count]), networks[0].settings, None, guidance=guidance[:count]
            )
            for count in (35, 3, 3, 3, 3, 3)
        ]

    expected = found_on(CPU)
    found = found_on(Machine(torch.device(switch_to_gpu()), "float32", 1))
    for [one], [wanted] in zip(chain(*found), chain(*expected), strict=True):
        assert (one.ids, one.score) == (wanted.ids, pytest.approx(wanted.score, abs=1e-3))
    assert replays


@pytest.mark.parametrize(
    ("variant", "is_batched"),
    [
        ({"encoder_type": "bi", "num_layers": 4, "residual": True}, True),
        ({"encoder_type": "gnmt", "unit_type": "gru"}, True),
        ({"preset": "rnn", "word_dropout": 0}, True),
        # Its gains would have to be those of two cells at once.
        ({"encoder_type": "bi", "unit_type": "layer_norm_lstm"}, False),
    ],
)
def test_an_encoders_directions_share_their_matmuls(monkeypatch, variant, is_batched):
    network, batch = random_network(**variant), batch_of(PAIRS, CUDA_GRAPH_PADDING)
    expected = gradients_of(batch_loss(network, batch), network)
    EmulatedGpu(monkeypatch)
    with patch.object(
        BatchedLinear, "multiply", autospec=True, side_effect=BatchedLinear.multiply
    ) as multiply:
        assert_close(gradients_of(batch_loss(network, batch), network), expected)
    assert multiply.called == is_batched


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("preset", ["rnn", "transformer", "pascal"])
def test_graphs_change_nothing_in_half_precision_and_with_dropout(
    switch_to_gpu, replays, preset, precision
):
    device = switch_to_gpu()
    graphed, eager = (small_step(preset, device, on, precision) for on in (True, False))
    assert_close(state_after(graphed)["totals"], state_after(eager)["totals"], rtol=0.01, atol=0)
    assert replays


@pytest.mark.slow
def test_the_train_command_with_its_own_choices(command, tmp_path, corpus, switch_to_gpu, replays):
    device = switch_to_gpu()
    files = ["--train", *corpus["train"], "--test", *corpus["dev"], "--out", tmp_path]
    brief = ["--num-train-steps", 60, "--steps-per-stats", 10, "--num-units", 32, "--compile", "on"]
    outcome = command("train", *files, *brief, "--device", device)
    assert (outcome.status, "warning" in outcome.err, outcome.out[:9]) == (0, False, "Test BLEU")
    losses = [row["loss"] for row in metrics_of(tmp_path) if "loss" in row]
    assert losses[-1] < 0.8 * losses[0]
    assert replays


def fail_to_capture(gpu):
    gpu.in_capture = lambda _: torch.ones(()).item()


def replay_wrongly(gpu):
    def add_to_the_last_output(graph):
        _, (args, _), outputs = graph.recorder.kernels[-1]
        (args[0] if outputs[0] is None else outputs[0]).add_(1)

    gpu.after_replay = add_to_the_last_output


@pytest.mark.parametrize("plant", [fail_to_capture, replay_wrongly])
@pytest.mark.parametrize("preset", RECIPES)
def test_training_loses_nothing_to_a_faulty_graph(emulated, preset, plant):
    expected = state_after(small_step(preset, cuda_graphs=False))
    plant(emulated)
    with pytest.warns(RattanWarning, match="goes on without") as caught:
        assert_close(state_after(small_step(preset)), expected, rtol=0, atol=0)
    assert [str(warning.message).count("\n") for warning in caught] == [0]
    assert emulated.stream == "default"


@pytest.mark.parametrize("plant", [fail_to_capture, replay_wrongly])
def test_search_loses_nothing_to_a_faulty_graph(model_folder, model, unseen, monkeypatch, plant):
    lines = [entry.english for entry in unseen[:3]] * 4
    expected = model.translate(lines)
    plant(EmulatedGpu(monkeypatch))
    on_gpu = rattan.load(model_folder, device="cpu", precision="float32")
    with pytest.warns(RattanWarning, match="goes on without") as caught:
        assert on_gpu.translate(lines, batch_size=1) == expected
    assert len(caught) == 1


def test_a_value_that_a_capture_took_as_fixed_is_noticed(emulated):
    factor = 1
    cache = CudaGraphCache(lambda tensor: tensor * factor, CPU)
    assert cache(torch.ones(())) == 1
    factor = 2
    with pytest.warns(RattanWarning, match="differed from the eager result"):
        assert [cache(torch.ones(())) for _ in range(2)] == [2, 2]


def test_graphs_are_capped(emulated, monkeypatch):
    monkeypatch.setattr(cuda_graphs, "_MAX_GRAPHS", 2)
    cache = CudaGraphCache(torch.sum, CPU)
    assert [cache(torch.ones(size)) for size in [1, 2, 3] * 3] == [1, 2, 3] * 3
    assert (emulated.captures, emulated.replays) == (2, 4)


def test_two_threads_never_capture_at_once(emulated):
    both_capturing = threading.Barrier(2)

    def wait_for_the_other(_):
        with pytest.raises(threading.BrokenBarrierError):
            both_capturing.wait(0.2)

    emulated.in_capture = wait_for_the_other
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda size: CudaGraphCache(torch.sum, CPU)(torch.ones(size)), [1, 2])
        assert (list(results), emulated.captures) == ([1, 2], 2)


@pytest.mark.parametrize("failing_call", [1, 25, 45, "update"])
@pytest.mark.usefixtures("no_traced_scan")
def test_training_loses_nothing_when_compiling_fails_at_any_time(monkeypatch, failing_call):
    calls = []

    def compile_until_it_fails(function, **_):
        def compiled(*arguments):
            calls.append(function.__name__)
            # The trial updates two groups of parameters, so the fourth is halfway through a step.
            if len(calls) == failing_call or (failing_call, calls.count("_apply")) == ("update", 4):
                raise torch._dynamo.exc.Unsupported("planted")
            return function(*arguments)

        return compiled

    monkeypatch.setattr(compilation, "_compile", compile_until_it_fails)
    eager, failing = (small_step("iwslt15", weight_decay=0.1) for _ in range(2))
    failing.compile_from = 0
    with pytest.warns(RattanWarning, match="cannot compile.*planted") as caught:
        assert_close(state_after(failing), state_after(eager))
    assert len(caught) == 1


def test_compiling_and_graphs_can_be_switched_off_on_resuming(
    tmp_path, corpus, emulated, monkeypatch
):
    compile_ = Mock(side_effect=lambda step, **_: step)
    monkeypatch.setattr(compilation, "_compile", compile_)
    train(corpus, tmp_path, **SMALL, compile="on", num_train_steps=2)
    counts = compile_.call_count, emulated.captures
    train(corpus, tmp_path, **SMALL, compile="off", cuda_graphs=False, num_train_steps=12)
    assert 0 not in counts
    assert (compile_.call_count, emulated.captures) == counts
    assert rattan.info(tmp_path)["step"] == 12


@pytest.mark.parametrize("preset", RECIPES)
def test_no_step_mixes_devices_or_reads_a_value_back(preset, monkeypatch):
    # A tensor on the meta device has no values, so any wait for the GPU would raise.
    monkeypatch.setattr(Machine, "is_cuda", property(lambda _: True))
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    train_step = small_step(preset, "meta", cuda_graphs=False, precision="float16")
    network, source = train_step.network, train_step._batch(train_step.sampler[0][0]).source
    with OneDevice():
        train_step(0)
        prepare_for_inference(network, torch.float16)
        _, memories, states = (models := Ensemble([network])).encode(source)
        rows = torch.arange(source.ids.shape[1], device="meta")
        with torch.no_grad():
            models.step(Step(rows, rows, None, memories, states))
        with pytest.raises(RuntimeError, match="operands on"):
            torch.cat([rows, torch.arange(2)])
    with pytest.raises((NotImplementedError, RuntimeError), match="meta"):
        train_step.take_totals()


def test_auto_takes_a_gpu_only_if_a_kernel_runs_on_it(monkeypatch):
    ones = torch.ones

    def without_kernels(*sizes, device):
        warnings.warn("a dozen lines\nfrom PyTorch", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available\nand advice")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *sizes, device: ones(*sizes))
    assert choose_device("auto").type == "cuda"
    monkeypatch.setattr(torch, "ones", without_kernels)
    with pytest.warns(RattanWarning, match=r"is available\), so Rattan uses the CPU") as caught:
        assert choose_device("auto").type == "cpu"
    assert len(caught) == 1
    with pytest.raises(rattan.RattanError, match=r"no kernel image.*--device cpu"):
        choose_device("cuda")


def test_attention_stays_off_cudnn_and_has_no_row_that_is_all_masked(emulated):
    with CPU.in_use():
        assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.cudnn_sdp_enabled()
    is_real = batch_of(PAIRS, CUDA_GRAPH_PADDING).source.is_real.T
    is_open = padding_scores(is_real, torch.float16)[:, 0, 0] == 0
    assert torch.equal(is_open[: len(PAIRS)], is_real[: len(PAIRS)])
    assert is_open.any(dim=1).all()


def test_muon_iterates_well_in_float16(emulated):
    [muon, *_] = [
        group.rule
        for group in small_step("transformer", precision="float16").optimizer._groups
        if isinstance(group.rule, Muon)
    ]
    shape, one = torch.Size([128, 256]), torch.ones(())
    generator = torch.Generator().manual_seed(0)
    # Tiny, and with singular values over three orders of size, as gradients have them.
    gradient = 1e-7 * torch.randn(shape, generator=generator) * torch.logspace(0, -3, 128)[:, None]
    half, full = (
        Muon(shape, shape.numel(), dtype).direction(
            gradient.flatten().clone(), [torch.zeros(shape.numel())], one
        )
        for dtype in (muon.dtype, torch.float32)
    )
    assert muon.dtype == torch.float16
    assert (half - full).norm() < 0.02 * full.norm()


def test_planning_tells_gpus_apart(monkeypatch):
    def flops(major, minor, multiprocessors, precision):
        gpu = SimpleNamespace(major=major, minor=minor, multi_processor_count=multiprocessors)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
        return nominal_flops(Machine(torch.device("cuda"), precision, 1))

    t4, h100 = flops(7, 5, 40, "float16"), flops(9, 0, 132, "bfloat16")
    assert flops(7, 5, 40, "float32") < t4 < h100 / 10
