"""BLEU and chrF, as sacreBLEU computes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import regex
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from rattan.errors import RattanError
from rattan.text.lines import normalise
from rattan.text.moses import looks_plain, looks_tokenised

BLEU_TOKENISERS = ("none", "13a", "zh", "char", "intl")
_HIGHEST_ORDER = 20
_LINES_FOR_SCRIPT = 1000


@dataclass(frozen=True, kw_only=True)
class Score:
    """Figures on a scale from 0 to 100, but for the brevity penalty."""

    bleu: float
    precisions: list[float]
    brevity_penalty: float
    chrf: float
    signature: str
    tokenized: bool
    """The references were tokenised, so the figure does not compare with plain-text BLEU."""
    warning: str | None

    @property
    def label(self) -> str:
        return "tokenised BLEU" if self.tokenized else "BLEU"


def score(
    outputs: Sequence[str],
    references: Sequence[Sequence[str]],
    *,
    tokenize: str | None = None,
    order: int = 4,
) -> Score:
    """Score `outputs` against one or more whole sets of references.

    Unless `tokenize` names one of sacreBLEU's tokenisers, the text decides: none where both
    sides are tokenised, zh for Chinese, char for other scripts without spaces, otherwise 13a.
    """
    _check(outputs, references, tokenize, order)
    outputs = [normalise(line) for line in outputs]
    references = [[normalise(line) for line in lines] for lines in references]
    bleu = _bleu_metric(outputs, references, tokenize, order)
    result = bleu.corpus_score(outputs, references)
    return Score(
        bleu=min(result.score, 100.0),  # exp(log(100)) comes out a hair above 100.
        precisions=list(result.precisions),
        brevity_penalty=result.bp,
        chrf=CHRF().corpus_score(outputs, references).score,
        signature=f"{bleu.get_signature()}" + (f"|order:{order}" if order != 4 else ""),
        tokenized=looks_tokenised(references[0]),
        warning=_mismatch(outputs, references[0]),
    )


def bleu(outputs: Sequence[str], references: Sequence[str]) -> float:
    """`score(...).bleu` for text that is normalised already, without the wait for chrF."""
    metric = _bleu_metric(outputs, [references], tokenize=None, order=4)
    return min(metric.corpus_score(outputs, [references]).score, 100.0)


def _bleu_metric(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: str | None, order: int
) -> BLEU:
    tokenize = tokenize or _suitable_tokeniser(outputs, references[0])
    # `force` silences sacreBLEU's own warning about tokenised text; the score is labelled instead.
    return BLEU(tokenize=tokenize, max_ngram_order=order, force=True)


def _suitable_tokeniser(outputs: Sequence[str], references: Sequence[str]) -> str:
    text = "".join(references[:: 1 + len(references) // _LINES_FOR_SCRIPT])
    letters = len(regex.findall(r"\p{L}", text))
    unspaced = r"[\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
    if len(regex.findall(unspaced, text)) > letters / 10:
        return "char"
    if len(regex.findall(r"\p{Han}", text)) > letters / 10:
        return "zh"
    return "none" if looks_tokenised(references) and not _mismatch(outputs, references) else "13a"


def _mismatch(outputs: Sequence[str], references: Sequence[str]) -> str | None:
    if looks_tokenised(references) and looks_plain(outputs):
        return (
            "the references are tokenised but the output is plain text, which lowers the score: "
            "translate with --tokenized"
        )
    if looks_tokenised(outputs) and looks_plain(references):
        return "the output is tokenised but the references are plain text: detokenise the output"
    return None


def _check(
    outputs: Sequence[str], references: Sequence[Sequence[str]], tokenize: str | None, order: int
) -> None:
    if isinstance(outputs, str):
        raise RattanError("outputs must be a list of sentences, not one string")
    if not references or any(isinstance(lines, str) for lines in references):
        raise RattanError("references must be a list of lists: score(outputs, [references])")
    for lines in references:
        if len(lines) != len(outputs):
            raise RattanError(f"there are {len(outputs)} outputs but {len(lines)} references")
    if not outputs:
        raise RattanError("there is nothing to score: the output has no lines")
    if tokenize is not None and tokenize not in BLEU_TOKENISERS:
        raise RattanError(f"tokenize cannot be {tokenize!r}: choose {', '.join(BLEU_TOKENISERS)}")
    if not 1 <= order <= _HIGHEST_ORDER:
        raise RattanError(f"order cannot be {order}: it should be from 1 to {_HIGHEST_ORDER}")
