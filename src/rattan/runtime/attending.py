"""Scaled dot-product attention, by the fastest kernel for each device."""

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from rattan.runtime.machine import precise


def attend(queries: Tensor, keys: Tensor, values: Tensor, padding: Tensor | None) -> Tensor:
    """All are (batch, heads, positions, width), and the result has the shape of `queries`.

    padding: (batch, 1, 1, positions), added to the scores. Without it the queries are those of
    the last positions, and each reads only up to its own.
    """
    # On a CPU the library's backward pass takes five times as long as these two products'.
    is_written_out = queries.is_cpu and queries.requires_grad
    length, positions = queries.shape[2], keys.shape[2]
    if padding is None and length > 1:
        if length == positions and not is_written_out:
            return scaled_dot_product_attention(queries, keys, values, is_causal=True)
        padding = queries.new_full((length, positions), -torch.inf).triu(1 + positions - length)
    if is_written_out:
        return attention_weights(queries, keys, padding).to(values.dtype) @ values
    return scaled_dot_product_attention(queries, keys, values, attn_mask=padding)


def attention_weights(queries: Tensor, keys: Tensor, padding: Tensor | None) -> Tensor:
    """(batch, heads, queries, positions)"""
    scores: Tensor = precise(queries @ keys.mT) * keys.shape[-1] ** -0.5
    return (scores if padding is None else scores + padding).softmax(dim=-1)
