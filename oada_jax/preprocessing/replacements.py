"""Augmenters that need no model: they exchange words or entities among the sentences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from oada_jax.data.words import Span, split_words
from oada_jax.document import Document
from oada_jax.preprocessing.augmenters import Job
from oada_jax.preprocessing.editing import excerpt, joined, outermost, with_words

_TOKEN_RATE, _ENTITY_RATE = 0.3, 0.7


def replace_tokens(originals: Sequence[Document], job: Job) -> Iterator[list[Document]]:
    """Token manipulation: some words become others that have the same tags elsewhere."""
    tagged = [list(_tagged_words(original)) for original in originals]
    by_tags = defaultdict(list)
    for original, words in zip(originals, tagged, strict=True):
        for (start, end), tags in words:
            by_tags[tags].append(original.text[start:end])

    random = np.random.default_rng([job.seed, 7])
    for original, words in zip(originals, tagged, strict=True):
        changes = (
            {
                span: by_tags[tags][random.integers(len(by_tags[tags]))]
                for span, tags in words
                if random.random() < _TOKEN_RATE
            }
            for _ in range(job.wanted)
        )
        yield [with_words(original, change) for change in changes]


def replace_entities(originals: Sequence[Document], job: Job) -> Iterator[list[Document]]:
    """Entity replacement: some entities become others of their label."""
    mentions, random = Mentions(originals), np.random.default_rng([job.seed, 8])
    for original in originals:
        yield [mentions.replaced_in(original, random) for _ in range(job.wanted)]


class Mentions:
    """The sentences' outermost entities, each as a Document that has the ones nested in it."""

    def __init__(self, originals: Sequence[Document]) -> None:
        self._by_label = defaultdict(list)
        for mention in dict.fromkeys(m for original in originals for m in self.of(original)):
            self._by_label[mention.entities[0].label].append(mention)

    @staticmethod
    def of(document: Document) -> list[Document]:
        return [excerpt(document, *span) for span in outermost(document)]

    def like(self, mention: Document, random: np.random.Generator) -> Document:
        alike = self._by_label[mention.entities[0].label]
        return alike[random.integers(len(alike))]

    def replaced_in(self, document: Document, random: np.random.Generator) -> Document:
        parts, done = [], 0
        for start, end in outermost(document):
            mention = excerpt(document, start, end)
            chosen = self.like(mention, random) if random.random() < _ENTITY_RATE else mention
            parts += [Document(document.text[done:start]), chosen]
            done = end
        return joined([*parts, Document(document.text[done:])])


def _tagged_words(document: Document) -> Iterator[tuple[Span, tuple[object, ...]]]:
    """Words of letters or digits: which of the two, and a tag for each entity over the word."""
    for start, end in split_words(document):
        over = (entity for entity in document.entities if entity.start <= start < entity.end)
        first = document.text[start]
        if first.isalnum():
            yield (start, end), (first.isdigit(), *((e.label, e.start == start) for e in over))
