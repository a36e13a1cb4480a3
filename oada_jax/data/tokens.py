"""Pre-tokenised sentences, with spans or with tags, as Documents."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import regex

from oada_jax.data.spans import label, offset
from oada_jax.document import Document, Entity

type TokenSpan = tuple[int, int, str]  # The end is exclusive.

_TAG = regex.compile(r"O|([BIESLUM])-(.+)|([BI])")
_UNNAMED = "entity"  # The label in a corpus whose tags are only B, I and O.
NO_TAG = ("_", "-", "")


def from_token_spans(
    tokens: Sequence[str], spans: Iterable[TokenSpan], /, **fields: Any
) -> Document:
    """The text is the tokens joined by single spaces."""
    if isinstance(tokens, str) or not all(isinstance(token, str) for token in tokens):
        raise ValueError("the tokens must be a list of strings")
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]
    entities = []
    for *edges, name in spans:
        start, end = map(offset, edges)
        if not 0 <= start < end <= len(tokens):
            raise ValueError(f"{name} at {start}-{end} is not a span of {len(tokens)} tokens")
        entities.append(Entity(starts[start], starts[end] - 1, label(name)))
    return Document(" ".join(tokens), tuple(entities), fields)


def from_tags(tokens: Sequence[str], tags: Sequence[str], /, **fields: Any) -> Document:
    if len(tokens) != len(tags):
        raise ValueError(f"it has {len(tokens)} tokens and {len(tags)} tags")
    return from_token_spans(tokens, spans_of_tags(tags), **fields)


def is_tag(text: str) -> bool:
    return _TAG.fullmatch(text) is not None


def with_prefixes(tags: Sequence[str]) -> list[str]:
    """Turns IO tags that are bare labels into I-LABEL. Where only some lack one, it is a slip.

    >>> with_prefixes(["person", "O", "_"]), with_prefixes(["person", "B-place"])
    (['I-person', 'O', 'O'], ['person', 'B-place'])
    """
    tags = ["O" if tag in NO_TAG else tag for tag in tags]
    if any(tag != "O" and is_tag(tag) for tag in tags):
        return tags
    if numbers := [tag for tag in tags if tag.isdigit()]:
        raise ValueError(f"the tags are numbers, such as {numbers[0]}. Write their names instead")
    return [tag if tag == "O" else f"I-{tag}" for tag in tags]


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
        prefix, name = (match[3], _UNNAMED) if match[3] else (match[1], match[2])
        if name and name == open_label and prefix in "IMEL":
            spans[-1] = (spans[-1][0], index + 1, name)
        elif name:
            spans.append((index, index + 1, name))
        open_label = name if prefix in ("B", "I", "M") else None
    return spans
