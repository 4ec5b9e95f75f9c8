"""What only a CUDA device can show. `make gpu-check` runs these."""

import pytest
import torch
from torch.testing import assert_close

import rattan
from rattan.data.batches import TIGHT
from rattan.runtime.machine import Machine
from rattan.training.learner import Learner
from tests.helpers import (
    PAIRS,
    TINY,
    accumulate,
    batch_of,
    metrics_of,
    random_network,
    take_step,
    train,
)
from tests.test_tree_encoders import HEADS, pairs_of, tree_of

pytestmark = pytest.mark.gpu

SHAPES = [PAIRS, [([3] * 11, [4] * 9), *PAIRS], PAIRS[::-1], PAIRS * 4, PAIRS]


def learner_on(device, precision="float32", **settings):
    network = random_network(dtype=torch.float32, num_units=16, optimizer="sgd", **settings)
    return Learner(network, Machine(torch.device(device), precision, 1))


@pytest.mark.parametrize(
    ("variant", "compiled"),
    [
        ({}, False),
        ({}, True),
        ({"preset": "rnn", "weight_decay": 0.1}, True),
        ({"preset": "transformer"}, False),
        ({"preset": "transformer"}, True),
        ({"attention": "none", "unit_type": "layer_norm_lstm"}, False),
        ({"attention": "bahdanau", "attention_architecture": "gnmt", "unit_type": "gru"}, True),
    ],
    ids=str,
)
def test_replayed_graphs_train_as_the_cpu_does(variant, compiled):
    cpu, gpu = (learner_on(device, learning_rate=0.05, **variant) for device in ("cpu", "cuda"))
    if compiled:
        assert gpu.compile(batch_of(PAIRS, gpu.grid)) is None
    for step, pairs in enumerate(SHAPES):
        take_step(cpu, batch_of(pairs, TIGHT), step)
        take_step(gpu, batch_of(pairs, gpu.grid), step)
    assert_close(gpu.network.weights(), cpu.network.weights(), rtol=1e-3, atol=1e-4)
    assert gpu.take_totals() == pytest.approx(cpu.take_totals(), rel=1e-3)


@pytest.mark.parametrize(
    ("preset", "compiled"),
    [("constituency", False), ("dependency-sequences", False), ("dependency-dynamic", True)],
)
def test_tree_encoders_replay_with_other_trees_of_the_same_shape(preset, compiled):
    cpu, gpu = (learner_on(name, preset=preset, learning_rate=0.05) for name in ("cpu", "cuda"))
    kind = cpu.network.encoder.reads
    pairs, _ = pairs_of(cpu.network, list(map(tree_of, HEADS)))
    if compiled:
        assert gpu.compile(batch_of(pairs, gpu.grid, kind)) is None
    for step, part in enumerate([pairs, pairs[::-1], pairs[1:], pairs * 3]):
        take_step(cpu, batch_of(part, TIGHT, kind), step)
        take_step(gpu, batch_of(part, gpu.grid, kind), step)
    assert_close(gpu.network.weights(), cpu.network.weights(), rtol=1e-3, atol=1e-4)


def test_dropout_in_a_graph_follows_the_step():
    learner = learner_on("cuda", dropout=0.5)
    gradient, found = learner.network.projection.weight.grad, []
    for step in (0, 1, 0):
        gradient.zero_()
        accumulate(learner, batch_of(PAIRS, learner.grid), step)
        found.append(gradient.clone())
    assert_close(found[0], found[2])
    assert not torch.allclose(found[0], found[1], atol=1e-3)


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_gpu_run_resumes_and_its_model_runs_on_the_cpu(tmp_path, corpus, unseen, precision):
    settings = TINY | {"device": "cuda", "precision": precision, "decay_scheme": "none"}
    settings |= {"num_units": 48, "learning_rate": 0.01, "steps_per_stats": 20}
    for steps in (100, 400):
        rattan.train(**corpus, out=tmp_path, quiet=True, **settings | {"num_train_steps": steps})
    losses = [row["loss"] for row in metrics_of(tmp_path) if "loss" in row]
    assert losses[-1] < losses[0] / 2
    lines = [entry.english for entry in unseen]
    models = [rattan.load(tmp_path, device=name, precision="float32") for name in ("cpu", "cuda")]
    for search in (
        {"beam_width": 0},
        {"beam_width": 4},
        {"infer_mode": "sample", "random_seed": 1},
    ):
        on_cpu, on_gpu = (model.translate(lines, **search) for model in models)
        assert rattan.score(on_gpu, [on_cpu]).bleu > 95


@pytest.mark.parametrize("preset", ["rnn", "transformer"])
def test_replayed_search_agrees_with_the_cpu(tmp_path, corpus, unseen, preset):
    train(corpus, tmp_path, preset=preset, num_layers=1, num_train_steps=200, learning_rate=0.01)
    on_cpu, on_gpu = (
        rattan.load(tmp_path, device=name, precision="float32") for name in ("cpu", "cuda")
    )
    lines = [entry.english for entry in unseen]
    assert rattan.score(on_gpu.translate(lines, batch_size=1), [on_cpu.translate(lines)]).bleu > 98
