"""A passage as the words that a prompt shows and an answer quotes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate

from tokenizers import Tokenizer, models

from oada_jax.document import Document, Entity
from oada_jax.models.subwords import Subwords
from oada_jax.schemes.passages import Passage

# One token for each word, for passages that no tokenizer of ours will read.
WHOLE_WORDS = Subwords(Tokenizer(models.WordLevel({"?": 0}, unk_token="?")), unknown=0)


@dataclass(frozen=True)
class Excerpt:
    words: tuple[str, ...]  # With one space before each that follows whitespace.
    entities: tuple[Entity, ...] = ()  # In word offsets.

    @staticmethod
    def of(document: Document, passage: Passage) -> "Excerpt":
        text, word_at = document.text, passage.word_edges.index
        words = (" " * text[a - 1 : a].isspace() + text[a:b] for a, b in passage.words)
        spans = (replace(e, start=word_at(e.start), end=word_at(e.end)) for e in passage.entities)
        return Excerpt(tuple(words), tuple(spans))

    def text(self, start: int = 0, end: int | None = None) -> str:
        return "".join(self.words[start:end]).strip()

    def places(self, mention: str, fold: Callable[[str], str] = str) -> list[tuple[int, int]]:
        """The runs of whole words that spell the mention, whatever its spacing.

        >>> Excerpt(("PG", "-", "13", " or", " PG")).places("pg - 13", str.lower)
        [(0, 3)]
        """
        wanted, *words = ("".join(fold(text).split()) for text in (mention, *self.words))
        line, edges = "".join(words), [0, *accumulate(map(len, words))]
        word_at = {edge: index for index, edge in enumerate(edges)}
        return [
            (index, word_at[edge + len(wanted)])
            for index, edge in enumerate(edges)
            if wanted and line.startswith(wanted, edge) and edge + len(wanted) in word_at
        ]
