"""A synthetic English-Vietnamese phrasebook, drawn from a small grammar.

The order of words really differs: "my small red bag" is "cái túi đỏ nhỏ của tôi" (classifier,
bag, red, small, of me), and a question wraps its verb phrase in "có ... không".
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple


class Noun(NamedTuple):
    singular: str
    plural: str
    classifier: str
    vietnamese: str


_THINGS = [
    Noun("book", "books", "quyển", "sách"),
    Noun("notebook", "notebooks", "quyển", "vở"),
    Noun("bag", "bags", "cái", "túi"),
    Noun("hat", "hats", "cái", "mũ"),
    Noun("shirt", "shirts", "cái", "áo"),
    Noun("chair", "chairs", "cái", "ghế"),
    Noun("table", "tables", "cái", "bàn"),
    Noun("cup", "cups", "cái", "cốc"),
    Noun("lamp", "lamps", "cái", "đèn"),
    Noun("basket", "baskets", "cái", "giỏ"),
    Noun("pen", "pens", "cây", "bút"),
    Noun("bicycle", "bicycles", "chiếc", "xe đạp"),
    Noun("boat", "boats", "chiếc", "thuyền"),
    Noun("watch", "watches", "chiếc", "đồng hồ"),
    Noun("cat", "cats", "con", "mèo"),
    Noun("dog", "dogs", "con", "chó"),
    Noun("bird", "birds", "con", "chim"),
    Noun("horse", "horses", "con", "ngựa"),
]
_PEOPLE = {"teacher": "giáo viên", "doctor": "bác sĩ", "student": "sinh viên", "farmer": "nông dân"}
_PRONOUNS = {
    "I": "tôi",
    "you": "bạn",
    "we": "chúng tôi",
    "they": "họ",
    "he": "anh ấy",
    "she": "cô ấy",
}
_OWNERS = {"my": "tôi", "your": "bạn", "our": "chúng tôi", "his": "anh ấy", "her": "cô ấy"}
_DEMONSTRATIVES = {"this": "này", "that": "đó"}
_NUMBERS = {"two": "hai", "three": "ba", "four": "bốn", "five": "năm", "six": "sáu"}
_SIZES = {"small": "nhỏ", "big": "to", "new": "mới", "beautiful": "đẹp"}
_COLOURS = {"red": "đỏ", "white": "trắng", "black": "đen", "yellow": "vàng", "brown": "nâu"}
_QUALITIES = {"cheap": "rẻ", "expensive": "đắt", "heavy": "nặng", "clean": "sạch"}
_STATES = {"want": "muốn", "need": "cần", "like": "thích"}
_ACTIONS = {"buy": "mua", "sell": "bán", "see": "thấy", "paint": "vẽ", "borrow": "mượn"}
_PLACES = {"market": "chợ", "station": "nhà ga", "hotel": "khách sạn", "airport": "sân bay"}
_TIMES = {"today": "hôm nay", "tomorrow": "ngày mai", "tonight": "tối nay"}


@dataclass
class _Phrase:
    """An English word with its dependents on either side, and the whole phrase in Vietnamese."""

    word: str
    tag: str
    relation: str
    vietnamese: str = ""
    left: list["_Phrase"] = field(default_factory=list)
    right: list["_Phrase"] = field(default_factory=list)

    def in_order(
        self, head: "_Phrase | None" = None
    ) -> Iterator[tuple["_Phrase", "_Phrase | None"]]:
        for dependent in self.left:
            yield from dependent.in_order(self)
        yield self, head
        for dependent in self.right:
            yield from dependent.in_order(self)


class Entry(NamedTuple):
    english: str
    vietnamese: str
    conllu: str
    """The English sentence's dependency tree."""


def phrasebook(size: int, seed: int = 0) -> list[Entry]:
    """`size` entries in random order, no two alike."""
    grammar = _Grammar(Random(seed))
    entries: dict[str, Entry] = {}
    while len(entries) < size:
        entry = _written(grammar.sentence())
        entries[entry.english] = entry
    # Short sentences are used up first, so the order of finding them is not random.
    return grammar.random.sample(list(entries.values()), size)


class _Grammar:
    def __init__(self, random: Random) -> None:
        self.random = random

    def sentence(self) -> _Phrase:
        kinds = [self._statement, self._plan, self._question, self._description, self._whereabouts]
        return self.random.choices(kinds, weights=[3, 3, 2, 1, 1])[0]()

    def _statement(self) -> _Phrase:
        subject, support = self._subject()
        verb, thing = self._word(_STATES | _ACTIONS, "VERB", "root"), self._thing("obj")
        verb.left, verb.right = [subject], [thing]
        negation = []
        if self._sometimes():
            negation = [_Phrase(support, "AUX", "aux"), _Phrase("not", "PART", "advmod", "không")]
            verb.left += negation
        elif support == "does":
            verb.word += "s"
        return _ended(verb, ".", subject, *negation, verb, thing)

    def _plan(self) -> _Phrase:
        subject, _ = self._subject()
        will = _Phrase("will", "AUX", "aux", "sẽ")
        verb, thing = self._word(_ACTIONS, "VERB", "root"), self._thing("obj")
        place = [self._place()] if self._sometimes() else []
        time = [self._word(_TIMES, "NOUN", "obl")] if self._sometimes() else []
        verb.left, verb.right = [subject, will], [thing, *place, *time]
        return _ended(verb, ".", *time, subject, will, verb, thing, *place)

    def _question(self) -> _Phrase:
        subject, support = self._subject()
        verb, thing = self._word(_STATES | _ACTIONS, "VERB", "root"), self._thing("obj")
        verb.left, verb.right = [_Phrase(support, "AUX", "aux"), subject], [thing]
        return _ended(verb, "?", subject, "có", verb, thing, "không")

    def _description(self) -> _Phrase:
        thing = self._thing("nsubj", definite=True)
        quality = self._word(_QUALITIES, "ADJ", "root")
        very = _Phrase("very", "ADV", "advmod", "rất")
        quality.left = [thing, _Phrase("is", "AUX", "cop"), very]
        return _ended(quality, ".", thing, very, quality)

    def _whereabouts(self) -> _Phrase:
        thing = self._thing("nsubj", definite=True)
        where = _Phrase("where", "ADV", "root", "ở đâu", right=[_Phrase("is", "AUX", "cop"), thing])
        return _ended(where, "?", thing, where)

    def _subject(self) -> tuple[_Phrase, str]:
        """A subject, and the form of "do" that agrees with it."""
        if self._sometimes():
            pronoun = self._word(_PRONOUNS, "PRON", "nsubj")
            return pronoun, "does" if pronoun.word in ("he", "she") else "do"
        person, determiner = self._word(_PEOPLE, "NOUN", "nsubj"), self._determiner()
        person.left, person.vietnamese = [determiner], _vietnamese(person, determiner)
        return person, "does"

    def _thing(self, relation: str, *, definite: bool = False) -> _Phrase:
        noun = self.random.choice(_THINGS)
        kinds = [kind for kind in (_SIZES, _COLOURS) if self._sometimes()]
        adjectives = [self._word(kind, "ADJ", "amod") for kind in kinds]
        core = _vietnamese(noun.classifier, noun.vietnamese, *reversed(adjectives))
        if definite or self._sometimes():
            first = self._determiner()
            word, vietnamese = noun.singular, _vietnamese(core, first)
        else:
            is_plural = self._sometimes()
            first = (
                self._word(_NUMBERS, "NUM", "nummod")
                if is_plural
                else _Phrase("a", "DET", "det", "một")
            )
            word, vietnamese = noun.plural if is_plural else noun.singular, _vietnamese(first, core)
        return _Phrase(word, "NOUN", relation, vietnamese, left=[first, *adjectives])

    def _determiner(self) -> _Phrase:
        if self._sometimes():
            return self._word(_DEMONSTRATIVES, "DET", "det")
        owner = self._word(_OWNERS, "PRON", "nmod:poss")
        owner.vietnamese = _vietnamese("của", owner)
        return owner

    def _place(self) -> _Phrase:
        place = self._word(_PLACES, "NOUN", "obl")
        place.left = [_Phrase("at", "ADP", "case"), _Phrase("the", "DET", "det")]
        place.vietnamese = _vietnamese("ở", place)
        return place

    def _word(self, words: dict[str, str], tag: str, relation: str) -> _Phrase:
        english = self.random.choice(list(words))
        return _Phrase(english, tag, relation, words[english])

    def _sometimes(self) -> bool:
        return self.random.random() < 0.5


def _vietnamese(*parts: _Phrase | str) -> str:
    texts = (part if isinstance(part, str) else part.vietnamese for part in parts)
    return " ".join(filter(None, texts))


def _ended(root: _Phrase, mark: str, *vietnamese_order: _Phrase | str) -> _Phrase:
    root.vietnamese = _vietnamese(*vietnamese_order) + mark
    root.right.append(_Phrase(mark, "PUNCT", "punct"))
    return root


def _written(root: _Phrase) -> Entry:
    tree = list(root.in_order())
    numbers = {id(phrase): number for number, (phrase, _) in enumerate(tree, start=1)}
    tree[0][0].word = _capitalised(tree[0][0].word)
    english = " ".join(phrase.word for phrase, _ in tree[:-1]) + tree[-1][0].word
    rows = [f"# text = {english}"]
    for number, (phrase, head) in enumerate(tree, start=1):
        spacing = "SpaceAfter=No" if number == len(tree) - 1 else "_"
        head_number = numbers.get(id(head), 0)
        columns = (number, phrase.word, "_", phrase.tag, "_", "_", head_number, phrase.relation)
        rows.append("\t".join(map(str, (*columns, "_", spacing))))
    return Entry(english, _capitalised(root.vietnamese), "\n".join(rows) + "\n")


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
