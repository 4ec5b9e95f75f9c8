"""tanh, which in PyTorch's CPU builds can take ten times as long as NumPy's, or a sigmoid."""

import numpy as np
import torch
from torch import Tensor

from rattan.runtime.machine import is_search_on_cpu

# Elements of additive attention's hidden layer that stay in a core's cache.
_HIDDEN_AT_ONCE = 1 << 17


def tanh(inputs: Tensor) -> Tensor:
    if is_search_on_cpu(inputs):
        return torch.from_numpy(np.tanh(inputs.numpy()))
    return inputs.tanh()


def additive_scores(queries: Tensor, keys: Tensor, vector: Tensor) -> Tensor:
    """vector · tanh(query + key), for each query and key of a sentence.

    queries: (batch, queries, width); keys: (batch, positions, width); vector: (width,)
    Returns (batch, queries, positions).
    """
    if not is_search_on_cpu(keys):
        return ((keys[:, None] + queries[:, :, None]).tanh() * vector).sum(dim=-1)
    sentences = max(1, _HIDDEN_AT_ONCE // (keys[0].numel() * queries.shape[1]))
    parts = zip(
        (2 * queries[:, :, None]).split(sentences), keys[:, None].split(sentences), strict=True
    )
    halves = torch.cat([twice.add(own, alpha=2).sigmoid_() @ vector for twice, own in parts])
    return halves.mul_(2).sub_(vector.sum())
