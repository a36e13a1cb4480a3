"""Spans as files give them, checked and turned into offsets that count code points."""

import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from oada_jax.data.words import cuts_a_word
from oada_jax.document import Document, Entity


class GivenSpan(NamedTuple):
    start: Any
    end: Any
    label: Any
    mention: str | None = None  # Where the file repeats it, it settles how the offsets count.
    score: float | None = None


def offset(value: Any) -> int:
    """Takes 17.0 and "17" too, as tools that pass through floats or tables write it."""
    with suppress(ValueError, TypeError, OverflowError):
        if not isinstance(value, bool) and float(value) == int(float(value)):
            return int(float(value))
    raise ValueError(f"offsets must be whole numbers, and one is {value!r}")


def label(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"labels must be names, and one is {value!r}")
    return unicodedata.normalize("NFC", " ".join(value.split()))


def from_character_spans(
    text: Any,
    spans: Sequence[GivenSpan],
    fields: Mapping[str, Any],
    *,
    utf16: bool = False,
    padded: bool = False,
) -> Document:
    """`utf16` is for tools that count as JavaScript does, with two units for an emoji.

    A `padded` text, from a table's cell, may have spaces around it that the offsets do not count.
    """
    if not isinstance(text, str):
        raise ValueError(f"the text must be a string, not {text!r:.40}")
    readings = [(text, utf16)]
    if utf16 or any(span.mention is not None for span in spans):
        readings += [(text, not utf16), (text.replace("\r\n", "\n"), utf16)]
    readings += [(text.strip(), utf16)] * padded
    documents, errors = [], []
    for content, in_utf16 in readings:
        try:
            documents.append(Document(content, _entities(content, spans, in_utf16), fields))
        except ValueError as error:
            errors.append(error)
        else:
            if not any(is_ragged(content, entity) for entity in documents[-1].entities):
                return documents[-1]
    if not documents:
        raise errors[0]
    return documents[0]


def is_ragged(text: str, entity: Entity) -> bool:
    """Whether it has whitespace at an edge or ends inside a word, as shifted offsets tend to."""
    spaced = text[entity.start].isspace() or text[entity.end - 1].isspace()
    return spaced or cuts_a_word(text, entity.start) or cuts_a_word(text, entity.end)


def _entities(text: str, spans: Sequence[GivenSpan], utf16: bool) -> tuple[Entity, ...]:
    index_of = None
    if utf16 and max(text, default="") > "\uffff":
        units = accumulate((1 + (character > "\uffff") for character in text), initial=0)
        index_of = {unit: index for index, unit in enumerate(units)}
    entities = []
    for span in spans:
        name, start, end = label(span.label), offset(span.start), offset(span.end)
        where = f"{name!r} at {start}-{end}"
        if index_of:
            start, end = index_of.get(start, -1), index_of.get(end, -1)
        if not 0 <= start < end <= len(text):
            raise ValueError(f"{where} is not a span of a text of {len(text)} characters")
        if span.mention is not None and _squeezed(span.mention) != _squeezed(text[start:end]):
            raise ValueError(
                f"{where} is {text[start:end]!r:.60} in the text, but is given as "
                f"{span.mention!r:.60}. Offsets start at 0, and ends are exclusive"
            )
        entities.append(Entity(start, end, name, span.score))
    return tuple(entities)


def _squeezed(mention: str) -> str:
    """Tools rewrite a mention's whitespace. Label Studio spells its line breaks out."""
    return "".join(mention.replace("\\n", "").replace("\\r", "").split())
