"""From a free-text reply to labelled spans of the passage that it is about."""

from collections.abc import Iterator, Mapping

import regex

from oada_jax.document import Entity
from oada_jax.errors import OadaError
from oada_jax.prompting.answers import Answer
from oada_jax.prompting.excerpts import Excerpt
from oada_jax.prompting.template import loosely
from oada_jax.schemes.text import OCCURRENCE_MARK

NO_ENTITIES = "none"

_IS_A = r"\s+is\s+an?\s+"
_ENDING = _IS_A + r"""[*"'`]*({})[*"'`]*[ \t]*(?:[.,;\r\n]|$)"""
_ANY_ENDING = regex.compile(_ENDING.format(r"[^.,;\n]+?"), regex.IGNORECASE)
_NOTHING = regex.compile(rf"\W*(?:entity:)?\W*{NO_ENTITIES}\W*", regex.IGNORECASE)
_OPENING = regex.compile(r"^(?:entity:)?\s*(?:[-*•]\s|\d+[.)]\s|and\s)?", regex.IGNORECASE)
_QUOTES = "\"'`*“”‘’ "


class Grounder:
    def __init__(self, names: Mapping[str, str], *, nested: bool) -> None:
        self._nested = nested
        self._labels = {name.casefold(): label for label, name in names.items()}
        if alike := [key for key, name in names.items() if self._labels[name.casefold()] != key]:
            raise OadaError(
                f"{alike[0]} and another label are both called {names[alike[0]]!r}. "
                "Give each a name of its own."
            )
        self._ending = regex.compile(
            _ENDING.format(r"\L<names>"),
            regex.IGNORECASE | regex.FULLCASE,
            names=list(self._labels),
        )

    def read(self, reply: str, excerpt: Excerpt) -> Answer:
        """Entities in word offsets. Only the word "none" says that there are none."""
        reply = reply.rpartition("</think>")[2].strip()
        if not _ANY_ENDING.search(reply) and not self._ending.search(reply):
            fault = "unreadable" if reply else "empty"
            return Answer() if _NOTHING.fullmatch(reply) else Answer(fault=fault)
        *parts, rest = self._ending.split(reply)
        found: list[Entity] = []
        ungrounded = len(_ANY_ENDING.findall(rest))
        for words, name in zip(parts[::2], parts[1::2], strict=True):
            places = _places(words.strip(), excerpt)
            if not places:  # A line of chat, or statements with labels of its own, may come first.
                *others, last = _ANY_ENDING.split(words)
                places = _places(last.strip().rpartition("\n")[2], excerpt)
                ungrounded += len(others) // 2 + (not places)
            spans = (Entity(*place, self._labels[name.casefold()]) for place in places)
            found += [span for span in spans if self._is_new(span, found)][:1]
        return Answer(found, ungrounded)

    def _is_new(self, span: Entity, found: list[Entity]) -> bool:
        if self._nested:
            return span not in found
        return all(span.end <= other.start or other.end <= span.start for other in found)


def _places(words: str, excerpt: Excerpt) -> list[tuple[int, int]]:
    """Those of the most literal reading that has any."""
    for fold in (str, loosely):
        for mention, skipped in _readings(words):
            if places := excerpt.places(mention, fold):
                return places[min(skipped, len(places) - 1) :]
    return []


def _readings(words: str) -> Iterator[tuple[str, int]]:
    """A mention, and how many of its occurrences to pass over."""
    bare = _OPENING.sub("", words)
    for skipped in range(words.count(OCCURRENCE_MARK) + 1):
        marks = OCCURRENCE_MARK * skipped
        for spelling in (words, bare, bare.strip(_QUOTES)):
            if spelling.endswith(marks):
                yield spelling.removesuffix(marks), skipped
        if skipped and bare.endswith(marks):
            yield bare.removesuffix(marks).strip(_QUOTES), skipped
