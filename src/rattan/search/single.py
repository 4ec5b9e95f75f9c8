"""Searches that follow one hypothesis for each sentence: greedy search and sampling."""

from collections.abc import Callable

import torch
from torch import Tensor

from rattan.search.decoding import Decoding, Hypothesis
from rattan.text.vocabulary import END

Choose = Callable[[Tensor, Tensor, int], Tensor]
"""From log-probabilities (rows, vocabulary), the rows' sentences and the step to tokens (rows,)."""


def greedy_search(decoding: Decoding, limits: Tensor) -> list[Hypothesis]:
    """limits: (batch,), the most tokens that each sentence may have."""
    return _follow(decoding, limits, lambda log_probabilities, *_: log_probabilities.argmax(-1))


def sample(
    decoding: Decoding, limits: Tensor, temperature: float, draws: Tensor
) -> list[Hypothesis]:
    """draws: (batch, longest limit), uniform in [0, 1). A sentence uses only its own."""

    def choose(log_probabilities: Tensor, sentences: Tensor, step: int) -> Tensor:
        below_best = log_probabilities - log_probabilities.amax(dim=-1, keepdim=True)
        cumulative = (below_best / temperature).exp().cumsum(dim=-1)
        # In (0, total], so that the token found always has some probability.
        points = (1 - draws[sentences, step, None]) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, points)[:, 0].clamp(max=cumulative.shape[1] - 1)

    return _follow(decoding, limits, choose)


def _follow(decoding: Decoding, limits: Tensor, choose: Choose) -> list[Hypothesis]:
    sentences = torch.arange(len(limits), device=limits.device)
    outputs = limits.new_full((len(limits), int(limits.max()) + 1), END)
    scores = torch.zeros(len(limits), device=limits.device)
    for step in range(outputs.shape[1]):
        log_probabilities, _ = decoding.predict()
        tokens = choose(log_probabilities, sentences, step)
        outputs[sentences, step] = tokens
        scores[sentences] += log_probabilities.gather(1, tokens[:, None])[:, 0].float()
        going_on = ((tokens != END) & (limits[sentences] > step + 1)).nonzero()[:, 0]
        if not len(going_on):
            break
        if len(going_on) == len(sentences):
            decoding.extend(tokens)
        else:
            sentences = sentences[going_on]
            decoding.extend(tokens[going_on], going_on, going_on)
    return [
        Hypothesis(ids[: ids.index(END)], score)
        for ids, score in zip(outputs.tolist(), scores.tolist(), strict=True)
    ]
