"""Pre-tokenised sentences, with spans or with tags, as Documents."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import regex

from oada_jax.data.files import offset
from oada_jax.document import Document, Entity

TokenSpan = tuple[int, int, str]  # The end is exclusive.

_TAG = regex.compile(r"O|([BIESLU])-(.+)")


def from_token_spans(tokens: Sequence[str], spans: Iterable[TokenSpan], **fields: Any) -> Document:
    """The text is the tokens joined by single spaces."""
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]
    entities = []
    for *edges, label in spans:
        start, end = map(offset, edges)
        if not 0 <= start < end <= len(tokens):
            raise ValueError(f"{label} at {start}-{end} is not a span of {len(tokens)} tokens")
        entities.append(Entity(starts[start], starts[end] - 1, label))
    return Document(" ".join(tokens), tuple(entities), fields)


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None


def spans_of_tags(tags: Sequence[str]) -> list[TokenSpan]:
    """Reads IO, IOB1, BIO, BIOES and BILOU alike: a tag that cannot continue an entity starts one.

    >>> spans_of_tags(["I-PER", "I-PER", "B-PER", "O", "S-LOC"])
    [(0, 2, 'PER'), (2, 3, 'PER'), (4, 5, 'LOC')]
    """
    spans: list[TokenSpan] = []
    open_label = None
    for index, tag in enumerate(tags):
        if not (match := _TAG.fullmatch(tag)):
            raise ValueError(f"{tag!r} is not a tag such as O, B-PER or I-PER")
        prefix, label = match.groups()
        if label and label == open_label and prefix in "IEL":
            spans[-1] = (spans[-1][0], index + 1, label)
        elif label:
            spans.append((index, index + 1, label))
        open_label = label if prefix in ("B", "I") else None
    return spans
