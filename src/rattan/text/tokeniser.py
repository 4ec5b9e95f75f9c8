"""One side's whole path between a user's text and token ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from rattan.text.moses import MosesStyle, unescape
from rattan.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Tokeniser:
    vocabulary: Vocabulary
    moses: MosesStyle | None
    """The style of the training text, if that was tokenised."""

    def encode(self, lines: Sequence[str], *, tokenized: bool = False) -> list[list[int]]:
        """Ids of normalised lines. `tokenized` lines are taken to be in the corpus's style."""
        if self.moses and not tokenized:
            lines = [self.moses.tokenise(line) for line in lines]
        return self.vocabulary.encode(lines)

    def split(self, line: str, *, tokenized: bool = False) -> list[str]:
        """A readable name for each token of `encode`."""
        styled = self.moses.tokenise(line) if self.moses and not tokenized else line
        return self._readable(self.vocabulary.split(styled))

    def names(self, ids: Sequence[int]) -> list[str]:
        return self._readable(self.vocabulary.names(ids))

    def _readable(self, tokens: list[str]) -> list[str]:
        return [unescape(token) for token in tokens] if self.moses else tokens

    def decode(
        self, ids: Sequence[int], *, tokenized: bool = False, copies: Sequence[str] = ()
    ) -> str:
        """`copies` stand, in order, for the unknown words."""
        line = self.vocabulary.decode(
            ids, [*map(self.moses.restyle, copies)] if self.moses else copies
        )
        return self.moses.detokenise(line) if self.moses and not tokenized else line
