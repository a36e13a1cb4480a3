"""The tagged documents that are most worth labelling: uncertain ones, unlike each other."""

import heapq
import math
from collections.abc import Iterable

from oada_jax.data.words import split_words
from oada_jax.document import Document

_SHORTLIST = 20  # Times the number asked for.


def most_informative(tagged: Iterable[Document], count: int) -> list[Document]:
    """The most useful first. Memory does not grow with the number of documents."""
    shortlist: list[tuple[float, int, Document]] = []
    listed: set[str] = set()
    for number, document in enumerate(tagged):
        if document.text.strip() and document.text not in listed:
            listed.add(document.text)
            heapq.heappush(shortlist, (uncertainty(document), -number, document))
            if len(shortlist) > _SHORTLIST * count:
                listed.remove(heapq.heappop(shortlist)[2].text)

    left = [(doubt, _words(d), d) for doubt, _, d in sorted(shortlist, reverse=True)]
    likeness, picked = [0.0] * len(left), list[Document]()
    while left and len(picked) < count:
        best = max(range(len(left)), key=lambda at: (left[at][0] + 0.01) * (1 - likeness[at]) ** 2)
        (_, words, document), _ = left.pop(best), likeness.pop(best)
        picked.append(document)
        overlaps = (len(words & other) / len(words | other) for _, other, _ in left)
        likeness = list(map(max, likeness, overlaps, strict=True))
    return picked


def uncertainty(document: Document) -> float:
    """Its entities' doubt, by the root of its length: a longer text costs more to label."""
    doubt = sum(1 - (entity.score or 0) for entity in document.entities)
    return doubt / math.sqrt(len(document.text))


def _words(document: Document) -> set[str]:
    """Numbers are all alike, so that the rows of one table are."""
    words = (document.text[start:end].casefold() for start, end in split_words(document))
    return {"0" if word.isdigit() else word for word in words}
