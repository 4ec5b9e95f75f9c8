import numpy as np
import pytest
import torch
from torch.nn.functional import normalize
from torch.testing import assert_close

from rattan.data.encoded import EncodedCorpus
from rattan.models.network import Network
from rattan.settings.resolve import resolve_settings
from rattan.training.setup.pretrain_embeddings import pretrain_embeddings
from tests.helpers import batch_of

ENTRIES, WORDS = 90, np.arange(3, 43)
TRANSLATIONS = WORDS[::-1] + 40


def ciphered_pairs(count):
    """Each word has one translation, and two neighbours change places in each sentence."""
    random = np.random.default_rng(0)
    sources = [random.choice(WORDS, 6) for _ in range(count)]
    return [(one.tolist(), TRANSLATIONS[one - 3][[0, 2, 1, 3, 4, 5]].tolist()) for one in sources]


def drawn(**settings):
    settings = resolve_settings(preset="rnn", num_units=32, dropout=0, **settings)
    network = Network(settings, (ENTRIES, ENTRIES))
    torch.manual_seed(0)
    network.initialize()
    return network


@pytest.mark.parametrize("share_vocab", [False, True])
def test_a_word_starts_nearest_to_its_translation(share_vocab):
    network = drawn(share_vocab=share_vocab)
    source, target = network.source_embedding.weight.data, network.target_embedding.weight.data
    before = source.clone()
    pretrain_embeddings(network, EncodedCorpus.of(ciphered_pairs(400)))
    likeness = normalize(source[WORDS]) @ normalize(target[TRANSLATIONS]).T
    assert likeness.argmax(dim=1).tolist() == list(range(len(WORDS)))
    assert_close(source.norm(dim=1), before.norm(dim=1))
    assert_close(source[85:], before[85:])


@pytest.mark.parametrize("num_layers", [1, 2])
def test_a_model_that_passes_them_through_starts_as_a_dictionary(num_layers):
    network = drawn(num_layers=num_layers)
    pretrain_embeddings(network, EncodedCorpus.of(ciphered_pairs(400)))
    batch = batch_of([([word], [3]) for word in WORDS.tolist()])

    def share_right():
        logits = network.projection(network(batch).features[0])[:, TRANSLATIONS]
        return (logits.argmax(dim=1) == torch.arange(len(WORDS))).float().mean()

    assert share_right() < 0.2
    network.pass_embeddings_through()
    assert share_right() > 0.9


@pytest.mark.parametrize("pairs", [[([3], [4])], [([3] * 3000, [4] * 3000)]], ids=["tiny", "long"])
def test_a_corpus_with_little_or_nothing_to_align_leaves_finite_vectors(pairs):
    network = drawn()
    pretrain_embeddings(network, EncodedCorpus.of(pairs))
    assert all(weight.isfinite().all() for weight in network.weights().values())
