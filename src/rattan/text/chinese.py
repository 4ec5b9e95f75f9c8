"""Finding the words in Chinese, which is written without spaces."""

import regex

HAN_RUN = regex.compile(r"\p{Han}+")


def chinese_words(characters: str) -> list[str]:
    # Imported late because it loads its dictionary at once.
    import rjieba

    return list(rjieba.cut(characters))


def space_chinese_words(line: str) -> str:
    """Set spaces around each Chinese word, and leave other text as it is."""
    return HAN_RUN.sub(lambda run: f" {' '.join(chinese_words(run[0]))} ", line)
