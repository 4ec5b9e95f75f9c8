"""Filling each <unk> of a whole-word model's output with the source word that it attended to."""

from collections.abc import Sequence

import torch

from rattan.data.codec import Codec, Sources
from rattan.data.encoded import EncodedCorpus
from rattan.models.network import Network
from rattan.runtime.machine import Machine
from rattan.search.decoding import Hypothesis
from rattan.search.reading import attention_weights
from rattan.text.vocabulary import UNKNOWN

# A word that is rare on one side usually is on the other, so an unknown source word is favoured.
_ODDS_OF_UNKNOWN = 10


def copied_words(
    network: Network,
    codec: Codec,
    machine: Machine,
    sources: Sources,
    found: Sequence[Sequence[Hypothesis]],
) -> dict[tuple[int, int], list[str]]:
    """By sentence and rank, a word for each <unk> of the hypotheses that have any."""
    outputs = {
        (sentence, rank): hypothesis.ids
        for sentence, hypotheses in enumerate(found)
        for rank, hypothesis in enumerate(hypotheses)
        if UNKNOWN in hypothesis.ids
    }
    pairs = [(sources.tokens[sentence], ids) for (sentence, _), ids in outputs.items()]
    weights = attention_weights(network, machine, EncodedCorpus.of(pairs, codec.tree_kind))
    copies = {}
    for ((sentence, rank), ids), own in zip(outputs.items(), weights, strict=True):
        words = codec.token_names(sources, sentence)
        # A tree's leaves come before its phrases, which are no words to copy.
        leaves = own[:, : len(words)]
        source_ids = torch.tensor(sources.tokens[sentence]).view(len(words), -1)[:, 0]
        is_unknown = source_ids[: leaves.shape[1]] == UNKNOWN
        attended = leaves.where(~is_unknown, leaves * _ODDS_OF_UNKNOWN).argmax(dim=1).tolist()
        copies[sentence, rank] = [
            words[attended[at]] for at, id_ in enumerate(ids) if id_ == UNKNOWN
        ]
    return copies
