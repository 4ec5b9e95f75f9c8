"""What a trained tree model relies on: its dev scores with other trees, and with z held still."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor

import rattan
from rattan.data.corpus import Corpus
from rattan.data.pairs import Pair
from rattan.models.gating import DynamicMaps, Terms
from rattan.settings.schema import TreeControl
from rattan.training.validation import perplexity_of

_SATURATED = 0.9


def perplexity(model: rattan.Translator, pairs: Sequence[Pair]) -> float:
    totals, lengths = zip(
        *model.rescore(pairs, tokenized=bool(model.codec.target.moses)), strict=True
    )
    return perplexity_of(-sum(totals) / sum(lengths))


def with_control(model: rattan.Translator, control: TreeControl) -> rattan.Translator:
    assert model.codec.syntax, "this model reads no trees"
    syntax = model.codec.syntax.model_copy(update={"control": control})
    return rattan.Translator(model.networks, replace(model.codec, syntax=syntax), model.machine)


@contextmanager
def intercepting_z(cell: DynamicMaps, fixed: Tensor | None = None) -> Iterator[list[Tensor]]:
    """Collect each step's z (rows, size). The cell uses `fixed` (size,) in its place, if given."""
    seen: list[Tensor] = []

    def terms(projected: Sequence[Tensor], z: Tensor) -> Terms:
        seen.append(z)
        return DynamicMaps.terms(cell, projected, z if fixed is None else fixed.expand_as(z))

    with patch.object(cell, "terms", terms):
        yield seen


def probes(model: rattan.Translator, pairs: Sequence[Pair]) -> Iterator[str]:
    cells = [part for part in model.network.modules() if isinstance(part, DynamicMaps)]
    with ExitStack() as stack:
        seen = [stack.enter_context(intercepting_z(cell)) for cell in cells]
        yield f"Perplexity as trained: {perplexity(model, pairs):.2f}"
    yield f"With scrambled trees: {perplexity(with_control(model, 'scrambled'), pairs):.2f}"
    yield f"With chains: {perplexity(with_control(model, 'chain'), pairs):.2f}"
    if not cells:
        return
    values = [torch.cat(steps) for steps in seen]
    with ExitStack() as stack:
        for cell, z in zip(cells, values, strict=True):
            stack.enter_context(intercepting_z(cell, z.mean(0)))
        yield f"With z held at its mean: {perplexity(model, pairs):.2f}"
    share = (torch.cat(values).abs() > _SATURATED).float().mean()
    yield f"Values of z beyond ±{_SATURATED}: {share:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("dev", type=Path, nargs=2, help="source and target, in the training style")
    arguments = parser.parse_args()
    pairs = list(Corpus.open(tuple(arguments.dev), "dev"))
    for line in probes(rattan.load(arguments.model, precision="float32"), pairs):
        print(line)


if __name__ == "__main__":
    main()
