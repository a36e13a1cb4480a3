"""Words: the stretches of text at whose edges an entity may start or end."""

from bisect import bisect_left, bisect_right
from itertools import pairwise

import regex

from oada_jax.document import Document

type Span = tuple[int, int]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[\p{{L}}--[{_UNSPACED}]]"
_WORD = regex.compile(
    rf"""
    (?<=\w) ['’] (?:s|t|d|m|re|ve|ll) \b    # an English clitic, which backbones keep whole
    | {_LETTER} [{_LETTER}\p{{M}}]{{0,31}}  # bounded, so that a word always fits in a window
    | \p{{Nd}}{{1,32}}
    | \S \p{{M}}{{0,8}}
    """,
    regex.VERBOSE | regex.VERSION1,
)
_INSIDE_A_WORD = regex.compile(rf"{_LETTER}[{_LETTER}\p{{M}}]|\p{{Nd}}{{2}}", regex.VERSION1)
_TOKEN = regex.compile(r"\S{1,64}")


def split_words(document: Document, *, pretokenized: bool = False) -> list[Span]:
    """Runs of letters, runs of digits and single other characters; or, pre-tokenised, the tokens.

    Words are also cut wherever one of the document's entities starts or ends, so that any
    labelled span can be written as a target.
    """
    cuts = sorted({edge for entity in document.entities for edge in (entity.start, entity.end)})
    words: list[Span] = []
    for match in (_TOKEN if pretokenized else _WORD).finditer(document.text):
        start, end = match.span()
        words += pairwise([start, *cuts[bisect_right(cuts, start) : bisect_left(cuts, end)], end])
    return words


def cuts_a_word(text: str, at: int) -> bool:
    return at > 0 and _INSIDE_A_WORD.match(text, at - 1) is not None
