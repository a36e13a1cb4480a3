"""Passages: windows of a document as tokens, with the way back to its characters.

An entity that a window cuts is labelled as far as the window goes, and joined up again by `gather`.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

from oada_jax.data.windows import Window, split_windows
from oada_jax.data.words import Span, split_words
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.perturbations import Sentence

WINDOW_TOKENS = 160  # The most, and what training uses.
SHORTEST_WINDOW = 29


@dataclass(frozen=True)
class Passage(Sentence):
    words: tuple[Span, ...]  # Each word's characters in the document.
    window: Window

    def to_characters(self, found: Entity) -> Entity:
        """An entity in token offsets as one of the document."""
        first, last = self._first_and_last_word(found)
        return Entity(self.words[first][0], self.words[last][1], found.label, found.score)

    def owns(self, found: Entity) -> bool:
        return self.window.owns(*(self.window.words[at] for at in self._first_and_last_word(found)))

    def _first_and_last_word(self, found: Entity) -> tuple[int, int]:
        edges = self.word_edges
        return bisect_left(edges, found.start), bisect_left(edges, found.end) - 1


def split_passages(
    document: Document, subwords: Subwords, *, pretokenized: bool, size: int
) -> list[Passage]:
    """A text with no words has no passages. Any run of whitespace reads as one space."""
    words = split_words(document, pretokenized=pretokenized)
    pieces = [
        subwords.encode(
            " " * (index == 0 or words[index - 1][1] < start) + document.text[start:end]
        )
        for index, (start, end) in enumerate(words)
    ]
    sizes = [len(piece) for piece in pieces]
    ahead, seen = deque(_in_word_offsets(document, words)), list[Entity]()

    passages = []
    for window in split_windows(sizes, size=size, overlap=size * 2 // 5):
        first, stop = window.words.start, window.words.stop
        edges = (0, *accumulate(sizes[first:stop]))
        seen = [entity for entity in seen if entity.end > first]
        while ahead and ahead[0].start < stop:
            seen.append(ahead.popleft())
        spans = dict.fromkeys(
            Entity(edges[max(e.start - first, 0)], edges[min(e.end, stop) - first], e.label)
            for e in seen
        )
        tokens = tuple(chain.from_iterable(pieces[first:stop]))
        passages.append(Passage(tokens, edges, tuple(spans), tuple(words[first:stop]), window))
    return passages


def gather(passages: Sequence[Passage], found: Sequence[Iterable[Entity]]) -> list[Entity]:
    """A document's entities, from what was found in each of its passages, in token offsets."""
    entities: list[Entity] = []
    cut: list[Entity] = []  # They reach a window's end, and begin before the next window does.
    for index, (passage, spans) in enumerate(zip(passages, found, strict=True)):
        start, end = passage.words[0][0], passage.words[-1][1]
        earlier_end = passages[index - 1].words[-1][1] if index else start
        later_start = passages[index + 1].words[0][0] if index + 1 < len(passages) else end
        heads, cut = cut, []
        for span in spans:
            entity, keep = passage.to_characters(span), passage.owns(span)
            if entity.start == start < earlier_end:
                keep = entity.end >= earlier_end  # Otherwise the earlier window saw all of it.
                if keep and (head := next((e for e in heads if e.label == span.label), None)):
                    heads.remove(head)
                    score = min(head.score or 0, span.score or 0)
                    entity = replace(entity, start=head.start, score=score)
            if entity.end == end > later_start:
                cut += [entity] * (entity.start < later_start)
            elif keep:
                entities.append(entity)
        entities += heads
    return entities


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
    return entities
