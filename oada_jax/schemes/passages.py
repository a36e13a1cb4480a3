"""Passages: windows of a document as tokens, with the way back to its characters."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import accumulate, chain

from oada_jax.data.windows import Window, split_windows
from oada_jax.data.words import Span, split_words
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.perturbations import Sentence

WINDOW_TOKENS = 160
OVERLAP_TOKENS = 64


@dataclass(frozen=True)
class Passage(Sentence):
    """Its entities are those that lie wholly inside the window."""

    words: tuple[Span, ...]  # Each word's characters in the document.
    window: Window

    def to_characters(self, found: Entity) -> Entity | None:
        """An entity in token offsets as one of the document; None if it is another window's."""
        first = bisect_left(self.word_edges, found.start)
        last = bisect_left(self.word_edges, found.end) - 1
        if not self.window.owns(self.window.words[first], self.window.words[last]):
            return None
        return Entity(self.words[first][0], self.words[last][1], found.label, found.score)


def split_passages(document: Document, subwords: Subwords, *, pretokenized: bool) -> list[Passage]:
    """A text with no words has no passages. Any run of whitespace reads as one space."""
    words = split_words(document, pretokenized=pretokenized)
    pieces = [
        subwords.encode(
            " " * (index == 0 or words[index - 1][1] < start) + document.text[start:end]
        )
        for index, (start, end) in enumerate(words)
    ]
    sizes = [len(piece) for piece in pieces]
    entities = _in_word_offsets(document, words)

    passages, unplaced = [], set(entities)
    for window in split_windows(sizes, size=WINDOW_TOKENS, overlap=OVERLAP_TOKENS):
        first, stop = window.words.start, window.words.stop
        edges = (0, *accumulate(sizes[first:stop]))
        begun = slice(*(bisect_left(entities, at, key=lambda e: e.start) for at in (first, stop)))
        inside = [entity for entity in entities[begun] if entity.end <= stop]
        unplaced.difference_update(inside)
        spans = (Entity(edges[e.start - first], edges[e.end - first], e.label) for e in inside)
        tokens = tuple(chain.from_iterable(pieces[first:stop]))
        passages.append(Passage(tokens, edges, tuple(spans), tuple(words[first:stop]), window))
    if unplaced:
        entity = min(unplaced)
        beginning = document.text[words[entity.start][0] :][:40]
        raise OadaError(
            f"The {entity.label} entity that begins {beginning!r} fits in no window of its text. "
            f"Entities of up to {OVERLAP_TOKENS} tokens always do."
        )
    return passages


def _in_word_offsets(document: Document, words: list[Span]) -> list[Entity]:
    """Whitespace at an entity's edges is not part of any word, and so is trimmed."""
    entities = []
    for entity in document.entities:
        first = bisect_left(words, entity.start, key=lambda word: word[0])
        stop = bisect_right(words, entity.end, key=lambda word: word[1])
        if first >= stop:
            raise OadaError(
                f"The {entity.label} entity at {entity.start}-{entity.end} of "
                f"{document.text[:40]!r} is only whitespace."
            )
        entities.append(Entity(first, stop, entity.label))
    return list(dict.fromkeys(entities))
