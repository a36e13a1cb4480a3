"""Labels for generated text, from the mentions in labelled text. Case and spacing are ignored."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from oada_jax.data.words import Span, split_words
from oada_jax.document import Document, Entity

type Words = tuple[str, ...]


class Gazetteer:
    def __init__(self, documents: Sequence[Document]) -> None:
        counts: dict[Words, Counter[str]] = defaultdict(Counter)
        for document in documents:
            for entity in document.entities:
                counts[words_of(document.mention(entity))][entity.label] += 1
        self._labels = {words: own.most_common(1)[0][0] for words, own in counts.items()}
        self._longest = max(map(len, counts), default=0)

    def label(self, text: str) -> Document:
        """The paper's way: from the left, the longest known mention, with its commonest label."""
        words, spans = _words_and_spans(text)
        entities, at = [], 0
        while at < len(words):
            ends = range(min(len(words), at + self._longest), at, -1)
            end = next((end for end in ends if words[at:end] in self._labels), None)
            if end:
                entities.append(
                    Entity(spans[at][0], spans[end - 1][1], self._labels[words[at:end]])
                )
            at = end or at + 1
        return Document(text, tuple(entities))

    def invents(self, original: Document, text: str) -> bool:
        """Whether it has a known mention, a number or a name that the original lacks."""
        known, labelled = set(words_of(original.text)), self.label(text)
        for number, (start, end) in enumerate(split_words(labelled)):
            word = text[start:end]
            is_name = number > 0 and len(word) > 1 and word[0].isupper()
            if (is_name or word.isdigit()) and word.casefold() not in known:
                return True
        mentions = map(labelled.mention, labelled.entities)
        return not all(_occurrences(mention, original.text) for mention in mentions)

    def has_others(self, document: Document) -> bool:
        """Whether a known mention stands in it outside its entities."""
        return any(
            all(e.end <= found.start or found.end <= e.start for e in document.entities)
            for found in self.label(document.text).entities
        )


def carry_entities(original: Document, text: str) -> Document | None:
    """The text with the original's entities, nested ones too; None if it loses or repeats one.

    The n-th occurrence of a mention takes the labels of the original's n-th.
    """
    entities = []
    for entity in original.entities:
        mention = original.mention(entity)
        before, after = _occurrences(mention, original.text), _occurrences(mention, text)
        start = entity.start + len(mention) - len(mention.lstrip())
        span = start, start + len(mention.strip())
        if len(before) != len(after) or span not in before:
            return None
        entities.append(Entity(*after[before.index(span)], entity.label))
    carried = Document(text, tuple(entities))
    return carried if _overlaps(carried) == _overlaps(original) else None


def words_of(text: str) -> Words:
    return _words_and_spans(text)[0]


def _words_and_spans(text: str) -> tuple[Words, list[Span]]:
    spans = split_words(Document(text))
    return tuple(text[start:end].casefold() for start, end in spans), spans


def _occurrences(mention: str, text: str) -> list[Span]:
    wanted = words_of(mention)
    words, spans = _words_and_spans(text)
    starts = (at for at in range(len(words)) if wanted and words[at : at + len(wanted)] == wanted)
    return [(spans[at][0], spans[at + len(wanted) - 1][1]) for at in starts]


def _overlaps(document: Document) -> Counter[frozenset[str]]:
    entities = document.entities
    return Counter(
        frozenset((first.label, second.label))
        for number, first in enumerate(entities)
        for second in entities[number + 1 :]
        if second.start < first.end
    )
