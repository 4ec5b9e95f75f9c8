"""Search that follows a translation memory and a glossary."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import regex

from rattan.data.codec import Codec, Tokens
from rattan.data.encoded import EncodedCorpus, Sentences
from rattan.inference.forced_decoding import token_log_probabilities
from rattan.inference.segmented import SegmentedInput
from rattan.models.network import Network
from rattan.resources.glossary import Term
from rattan.resources.index import comparable
from rattan.resources.memory import Match
from rattan.runtime.machine import Machine
from rattan.search.guidance import CONTEXTS, Guidance, Phrase
from rattan.search.state import Floats, Hypothesis
from rattan.text.processing.placeholders import OWN_TAGS
from rattan.text.processing.stand_ins import stand_ins_for
from rattan.text.processing.training_form import training_form
from rattan.text.tokenizers.vocabulary import START

Search = Callable[[Sentences, Sequence[Guidance]], list[list[Hypothesis]]]

# These were chosen on the dev set of a real memory, with a small model and a published one.
_MATCHES, _LEAST_LIKENESS, _WORTHLESS_LIKENESS = 2, 50, 30
# Each match costs two passes through the model, and one far behind the best adds nothing.
_LIKENESS_BELOW_BEST = 10
_BASE_REWARD, _SHARE_OF_DOUBT, _LARGEST_DOUBT = 2, 1.2, 6
_SHARE_BY_CONTEXT = (0.25, 0.8, 0.9, 1)
_TERM_REWARDS = (3, 6)
_SHORTEST_SHARE = 0.7
_LONGEST_MATCH = 256
_NOT_LETTERS = regex.compile(r"\W+")


class GuidedSearch:
    def __init__(
        self, segmented: SegmentedInput, networks: Sequence[Network], codec: Codec, machine: Machine
    ) -> None:
        self._segmented, self._codec = segmented, codec
        self._networks, self._machine = networks, machine

    def run(self, search: Search) -> list[list[Hypothesis]]:
        """It notes each segment's match, and any doubt, in the `SegmentedInput`."""
        segmented = self._segmented
        guidance = [Guidance(own) for own in segmented.banned]

        def search_again(places: list[int]) -> None:
            tokens = [segmented.sources.tokens[at] for at in places]
            sentences = Sentences.of(tokens, self._codec.tree_kind)
            again = search(sentences, [guidance[at] for at in places]) if places else []
            for at, hypotheses in zip(places, again, strict=True):
                found[at] = hypotheses

        phrases, of_others = self._from_memory()
        guidance = [one._replace(phrases=own) for one, own in zip(guidance, phrases, strict=True)]
        found = search(segmented.sentences, guidance)

        def are_passed_off() -> list[int]:
            return [at for at, own in enumerate(of_others) if found[at][0].ids in own]

        if places := are_passed_off():
            for at in places:
                guidance[at] = guidance[at]._replace(phrases=[])
            search_again(places)
            for at in are_passed_off():
                segmented.flags[at] = "same_as_match"

        glossary = segmented.resources.glossary
        terms = [
            [*dict.fromkeys(one.term for one in glossary.find(text))] if glossary else []
            for text in segmented.texts
        ]
        # Most terms need no help, and the least reward that brings one in disturbs least.
        places = [at for at, own in enumerate(terms) if own]
        for reward in _TERM_REWARDS:
            missing = {at: self._missing(terms[at], found[at][0]) for at in places}
            places = [at for at in places if missing[at]]
            for at in places:
                added = [one for term in missing[at] for one in self._phrases_of(term, reward)]
                guidance[at] = guidance[at]._replace(phrases=[*guidance[at].phrases, *added])
            before = [found[at] for at in places]
            search_again(places)
            for at, old in zip(places, before, strict=True):
                # Scores are divided by the length, so a reward also pays for leaving words out.
                if len(found[at][0].ids) < _SHORTEST_SHARE * len(old[0].ids):
                    found[at] = old
        return found

    def _from_memory(self) -> tuple[list[list[Phrase]], list[list[list[int]]]]:
        """For each segment: phrases, and the translations that belong to other sentences."""
        segmented, memory = self._segmented, self._segmented.resources.memory
        phrases: list[list[Phrase]] = [[] for _ in segmented.segments]
        of_others: list[list[list[int]]] = [[] for _ in segmented.segments]
        matches, pairs = [], []
        for at, text in enumerate(segmented.texts if memory else ()):
            assert memory
            typed = segmented.segments[at].raw or text
            nearest = memory.nearest(typed, _MATCHES, _LEAST_LIKENESS) if text else []
            if nearest:
                segmented.matches[at] = max(match.percent(typed) for match in nearest)
            least = max((match.likeness for match in nearest), default=0) - _LIKENESS_BELOW_BEST
            for match in (match for match in nearest if match.likeness >= least):
                source, old_tokens, ids = self._as_read(match, at)
                if not (old_tokens and ids) or max(len(old_tokens), len(ids)) > _LONGEST_MATCH:
                    continue
                is_same = _words(source) == _words(text)
                of_others[at] += [] if is_same else [ids]
                matches.append((at, ids, 100 if is_same else match.likeness, is_same))
                pairs += [(old_tokens, ids), (segmented.sources.tokens[at], ids)]
        if not pairs:
            return phrases, of_others
        corpus = EncodedCorpus.of(pairs, self._codec.tree_kind)
        log_probs = iter(token_log_probabilities(self._networks, self._machine, corpus))
        for at, ids, likeness, _ in matches:
            phrases[at].append(_phrase_of_match(ids, likeness, *islice(log_probs, 2)))
        # A sentence that differs only in its numbers, say, does have the match's translation.
        for at, ids, _, is_same in matches:
            of_others[at] = [other for other in of_others[at] if not (is_same and other == ids)]
        return phrases, of_others

    def _as_read(self, match: Match, at: int) -> tuple[str, Tokens, list[int]]:
        """Its source as the model reads it, that source's tokens, and the target's.

        Its numbers and placeholders get the stand-ins of the segment's, which carries those over.
        """
        codec, pipeline, (source, target, _) = self._codec, self._segmented.pipeline, match
        if (typed := self._segmented.segments[at].raw) and pipeline.conventions:
            stand_ins = stand_ins_for(typed, codec.source, codec.target)
            source, target = training_form(source, target, pipeline.conventions, stand_ins)
        source, target = OWN_TAGS.sub("", source), OWN_TAGS.sub("", target)
        [ids] = codec.target.encode([target], tokenized=pipeline.tokenized)
        if codec.syntax:
            # A match has no tree.
            return source, self._segmented.sources.tokens[at], ids
        return source, codec.source.encode([source], tokenized=pipeline.tokenized)[0], ids

    def _missing(self, terms: Sequence[Term], best: Hypothesis) -> list[Term]:
        output = self._codec.target.decode(best.ids)
        return [term for term in terms if not term.is_in(output)]

    def _phrases_of(self, term: Term, reward: float) -> list[Phrase]:
        """Each token earns only after all those before it."""
        text = term.targets[0]
        forms, capital = {text: False}, text[0].upper() + text[1:]
        if not term.is_kept:
            forms.setdefault(capital, True)
            if term.source[0].isupper():
                # Both may have a capital only because they start a cell.
                forms.setdefault(text[0].lower() + text[1:], False)
        phrases = []
        for ids, is_first in zip(self._codec.target.encode([*forms]), forms.values(), strict=True):
            ids = [START] * is_first + ids
            needed = np.arange(len(ids)).clip(max=CONTEXTS - 1)[:, None]
            phrases.append(Phrase(ids, reward * (np.arange(CONTEXTS) >= needed)))
        return phrases


def _phrase_of_match(ids: list[int], likeness: float, old: Floats, new: Floats) -> Phrase:
    """old, new: each token's log-probability, given the match's own source and given the new one

    A token is rewarded by as much as the model doubts it beside the old source: that is what the
    memory knows and the model does not. One that is far less likely beside the new source belongs
    to what has changed, and gets little.
    """
    trust = (likeness - _WORTHLESS_LIKENESS) / (100 - _WORTHLESS_LIKENESS)
    still_fits = np.exp(np.minimum(new - old, 0) / 2)
    doubts = -old if likeness == 100 else np.minimum(-old, _LARGEST_DOUBT)
    amounts = trust * still_fits * (_BASE_REWARD + _SHARE_OF_DOUBT * doubts)
    # A reward for EOS would cut translations short.
    return Phrase([START, *ids], np.outer([0, *amounts[:-1]], _SHARE_BY_CONTEXT))


def _words(text: str) -> str:
    return _NOT_LETTERS.sub(" ", comparable(text)).strip()
