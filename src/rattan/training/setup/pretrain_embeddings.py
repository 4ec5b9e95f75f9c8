"""Embeddings that start from the corpus's own counts, so that training need not learn them slowly.

A token's vector is the SVD of its pointwise mutual information (PMI) with its neighbours (Levy and
Goldberg 2014). A source token is then moved to its translations, so both sides share one space.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from rattan.data.encoded import EncodedCorpus, Sentences
from rattan.data.word_alignment import translation_counts
from rattan.models.network import Network
from rattan.syntax.schedules import Integers
from rattan.text.tokenizers.vocabulary import END

# Counting takes a few seconds, however large the corpus is.
_MAX_TOKENS, _MAX_CELLS = 4_000_000, 6_000_000
# The SVD's time grows with the square of its rank.
_MAX_RANK = 200
# Added to each expected count, or one chance meeting of two rare tokens would outweigh all else.
_SMOOTHING = 0.5
# Beside a weight of 1 for a target token's neighbours, and for a source token's translations.
_WEIGHT_OF_OTHER_EVIDENCE = 0.5
# What stays of the random start, which tells apart two tokens that always occur together.
_SHARE_OF_NOISE = 0.2


@torch.sparse.check_sparse_tensor_invariants()  # type: ignore[untyped-decorator]
def pretrain_embeddings(network: Network, corpus: EncodedCorpus) -> None:
    """Each row keeps the length that it was drawn with. A token that never occurs is left alone."""
    source, target = network.source_embedding.weight.data, network.target_embedding.weight.data
    pairs = np.arange(0, len(corpus), 1 + len(corpus.target.ids) // _MAX_TOKENS)
    translations = _translations(corpus, pairs, (len(source), len(target)))
    association, width = _pmi(translations), target.shape[1]
    of_target = _vectors(
        [
            *_neighbours(corpus.target, pairs, len(target)),
            _WEIGHT_OF_OTHER_EVIDENCE * association.T,
        ],
        width,
    )
    of_source = normalize((translations * association) @ of_target)
    own = _vectors(_neighbours(corpus.source, pairs, len(source)), width)
    of_source += _WEIGHT_OF_OTHER_EVIDENCE * own
    tables = [(source, of_source), (target, of_target)]
    for table, vectors in [(target, of_source + of_target)] if source.is_set_to(target) else tables:
        directions = normalize(vectors) + _SHARE_OF_NOISE * normalize(table)
        table.copy_(normalize(directions) * table.norm(dim=1, keepdim=True))


def _translations(corpus: EncodedCorpus, pairs: Integers, shape: tuple[int, int]) -> Tensor:
    """(source entries, target entries), from the shortest pairs, which are the surest to align."""
    cells = corpus.source.lengths[pairs] * corpus.target.lengths[pairs]
    order = cells.argsort(kind="stable")
    shortest = pairs[order[cells[order].cumsum() <= _MAX_CELLS]]
    sides = [(side.joined(shortest), side.lengths[shortest]) for side in corpus.sides]
    return _sparse(*translation_counts(*sides), shape)


def _neighbours(sentences: Sentences, pairs: Integers, entries: int) -> list[Tensor]:
    """Each token's PMI with the next and with the one before, both (entries, entries)."""
    text = np.insert(sentences.joined(pairs), sentences.lengths[pairs].cumsum(), END)
    bigrams, counts = np.unique(text[:-1] * entries + text[1:], return_counts=True)
    with_next = _pmi(_sparse(*np.divmod(bigrams, entries), counts, (entries, entries)))
    return [with_next, with_next.T]


def _pmi(counts: Tensor) -> Tensor:
    """log(1 + count / expected count), which is as sparse as the counts are."""
    (rows, columns), found = counts.indices().numpy(), counts.values().numpy()
    expected = np.bincount(rows, found)[rows] * np.bincount(columns, found)[columns] / found.sum()
    return _sparse(rows, columns, np.log1p(found / (expected + _SMOOTHING)), counts.shape)


def _vectors(contexts: list[Tensor], width: int) -> Tensor:
    """From sparse matrices (entries, any) to rows (entries, width) of length 1, or 0 if unseen."""
    matrix = torch.cat(contexts, dim=1).coalesce()
    _, values, right = torch.svd_lowrank(matrix, q=min(width + 1, _MAX_RANK, len(matrix)), niter=1)
    # The first direction holds little but how frequent a token is.
    vectors = matrix @ (right / values.clamp(min=1e-3).sqrt())[:, 1:]
    # A rotation spreads the strong directions over all of the units.
    return normalize(vectors @ torch.nn.init.orthogonal_(torch.empty(vectors.shape[1], width)))


def _sparse(
    rows: Integers, columns: Integers, values: np.ndarray, shape: tuple[int, ...]
) -> Tensor:
    """The entries are in order, and none is repeated."""
    places = torch.from_numpy(np.stack([rows, columns]))
    return torch.sparse_coo_tensor(
        places, torch.from_numpy(values).float(), shape, is_coalesced=True
    )
