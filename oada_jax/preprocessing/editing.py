"""Cutting, joining and rewriting documents, with their entities following."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise

import regex

from oada_jax.data.words import Span, split_words
from oada_jax.document import Document, Entity, shifted

MOST_WORDS = 64  # In what an augmenter is given.
_SENTENCE_END = regex.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*")


def sentences(document: Document) -> Iterator[Document]:
    """A short document whole. A long one is cut between sentences, and else between words."""
    words = split_words(document)
    inner = {at for entity in document.entities for at in range(entity.start + 1, entity.end)}
    is_long = len(words) > MOST_WORDS
    ends = [match.end() for match in _SENTENCE_END.finditer(document.text)] if is_long else []
    cuts = sorted({0, *(at for at in ends if at not in inner), len(document.text)})
    for start, end in pairwise(cuts):
        own = words[bisect_left(words, (start,)) : bisect_left(words, (end,))]
        edges = [start, *(a for a, _ in own[MOST_WORDS::MOST_WORDS] if a not in inner), end]
        parts = (excerpt(document, *span) for span in pairwise(edges))
        yield from (part for part in parts if 0 < len(split_words(part)) <= MOST_WORDS)


def excerpt(document: Document, start: int, end: int) -> Document:
    """With the entities that lie wholly in it."""
    first = bisect_left(document.entities, start, key=lambda entity: entity.start)
    stop = bisect_left(document.entities, end, key=lambda entity: entity.start)
    inside = (entity for entity in document.entities[first:stop] if entity.end <= end)
    return Document(document.text[start:end], shifted(inside, -start))


def joined(parts: Iterable[Document]) -> Document:
    text, entities = "", list[Entity]()
    for part in parts:
        entities += shifted(part.entities, len(text))
        text += part.text
    return Document(text, tuple(entities))


def outermost(document: Document) -> list[Span]:
    """The stretches that entities cover. Nested and crossing ones share a stretch."""
    spans: list[Span] = []
    for entity in document.entities:
        if spans and entity.start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], entity.end)
        else:
            spans.append((entity.start, entity.end))
    return spans


def with_words(document: Document, replacements: Mapping[Span, str]) -> Document:
    """Replaces words, in which no entity may start or end."""
    spans, text = sorted(replacements), document.text
    growth = [0, *accumulate(len(replacements[a, b]) - (b - a) for a, b in spans)]
    for start, end in reversed(spans):
        text = text[:start] + replacements[start, end] + text[end:]

    def moved(at: int) -> int:
        return at + growth[bisect_right(spans, at, key=lambda span: span[1])]

    entities = (Entity(moved(e.start), moved(e.end), e.label) for e in document.entities)
    return Document(text, tuple(entities))
