"""Count the kernels of a GPU's compiled training step, on a machine that has no GPU.

The emulator takes the GPU's branches. Inductor schedules each compiled graph with Triton's rules
of fusion, and is stopped before it writes code. Every other operator counts as one kernel.
"""

import argparse
import copy
from collections.abc import Callable
from functools import cache, partial
from typing import Any
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch._inductor import compile_fx, config, ir
from torch._inductor.scheduler import NopKernelSchedulerNode
from torch.utils._python_dispatch import _disable_current_modes

from rattan.runtime import compilation
from tests.gpu_emulator import EmulatedGpu, Recorder
from tests.helpers import random_network, train_step_of

# Small, to be quick. At a preset's own size, Inductor may split a reduction and count more.
_UNITS, _PAIRS = 64, 16
_TOKENS = 24


class _Scheduled(BaseException):
    """No `Exception`, which Inductor would wrap in one of its own."""


def _stop_after_fusion(nodes: list[Any]) -> list[Any]:
    raise _Scheduled(sum(not isinstance(node, NopKernelSchedulerNode) for node in nodes))


def _counting_compiler(
    counts: list[int], graph: torch.fx.GraphModule, examples: Any, **options: Any
) -> Callable[[list[Any]], Any]:
    """Gives a function that runs the graph uncompiled, and adds its kernels to `counts`."""
    untouched = copy.deepcopy(graph)
    with pytest.raises(_Scheduled) as stop:
        compile_fx.compile_fx_inner(graph, examples, **options)
    [kernels] = stop.value.args

    def run(arguments: list[Any]) -> Any:
        counts.append(kernels)
        with _disable_current_modes(), torch.no_grad():
            return untouched(*arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def count_kernels(preset: str) -> tuple[int, int]:
    """Those in compiled graphs, and the others."""
    counts: list[int] = []

    @cache
    def compile_step(step: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        inner = partial(_counting_compiler, counts)
        backend = partial(compile_fx.compile_fx, inner_compile=inner, config_patches=options)
        return torch.compile(step, fullgraph=True, backend=backend)

    as_for_a_gpu = {"cpu_backend": "triton", "_post_fusion_custom_pass": _stop_after_fusion}
    as_for_a_gpu["force_disable_caches"] = True
    with pytest.MonkeyPatch.context() as patch, config.patch(as_for_a_gpu):
        EmulatedGpu(patch)
        patch.setattr(torch.cuda, "get_device_properties", lambda *_: Mock(gcnArchName="", major=9))
        patch.setattr(ir, "is_cpu", lambda _: False)
        patch.setattr(compilation, "_compile", compile_step)
        network = random_network(
            dtype=torch.float32, preset=preset, num_units=_UNITS, batch_size=_PAIRS, dropout=0.2
        )
        pairs = np.random.default_rng(0).integers(3, 7, (_PAIRS, 2, _TOKENS - 1)).tolist()
        train_step = train_step_of(network, pairs, "bfloat16", cuda_graphs=False)
        train_step.compile_from = 0
        train_step(0)
        if not train_step.is_compiled:
            raise RuntimeError("the step did not compile")
        counts.clear()
        with Recorder(refused=set()) as recorder:
            train_step(1)
    return sum(counts), len(recorder.kernels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=["iwslt15", "rnn"])
    presets = parser.parse_args().presets
    print("| Preset | In compiled graphs | Other kernels | Whole step |\n|---|---|---|---|")
    for preset in presets:
        compiled, others = count_kernels(preset)
        print(f"| `{preset}` | {compiled:,} | {others:,} | {compiled + others:,} |", flush=True)


if __name__ == "__main__":
    main()
