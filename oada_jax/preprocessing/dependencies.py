"""Entities in the order of a dependency parse (Appendix A): the nearest to the root first."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, groupby
from pathlib import Path

from oada_jax.data.files import located, read_lines
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.schemes.passages import Passage

# From a sentence without its whitespace to each of those characters' depth in the tree.
type Parses = dict[str, list[int]]


def read_parses(path: Path) -> Parses:
    """From CoNLL-U, of which it needs the columns ID, FORM and HEAD."""
    with located(path):
        lines = [line.strip() for line in read_lines(path) if not line.startswith("#")]
        blocks = (list(own) for is_text, own in groupby(lines, bool) if is_text)
        return dict(_parse([line.split("\t") for line in block]) for block in blocks)


def _parse(rows: Sequence[Sequence[str]]) -> tuple[str, list[int]]:
    if any(len(row) < 7 for row in rows):
        raise ValueError("expected CoNLL-U, with ten columns that tabs separate")
    heads = {row[0]: row[6] for row in rows if row[0].isdigit()}
    text, depths, done = "", list[int](), 0
    for number, form, *_ in (row for row in rows if "." not in row[0]):  # Not the empty nodes.
        first, last = (int(number.split("-")[end]) for end in (0, -1))
        if first > done:  # A range, such as 1-2, spells the words that follow it.
            depth = min(_depth(str(word), heads) for word in range(first, last + 1))
            text, done = text + _bare(form), last
            depths += [depth] * len(_bare(form))
    return text, depths


def by_depth(document: Document, passages: Sequence[Passage], parses: Parses) -> list[Passage]:
    """An entity is as deep as its highest word. Ties stay from left to right."""
    if (depths := parses.get(_bare(document.text))) is None:
        raise OadaError(f"oada.parses has no sentence that spells {document.text[:60]!r}.")
    before = [0, *accumulate(not character.isspace() for character in document.text)]

    def reordered(passage: Passage) -> Passage:
        spans = {entity: passage.to_characters(entity) for entity in passage.entities}
        own = {e: min(depths[before[span.start] : before[span.end]]) for e, span in spans.items()}
        return replace(passage, entities=tuple(sorted(own, key=own.__getitem__)))

    return list(map(reordered, passages))


def _depth(word: str, heads: dict[str, str]) -> int:
    for depth in range(len(heads)):
        if (word := heads.get(word, "")) == "0":
            return depth
    raise ValueError("the HEAD column of a sentence is not a tree")


def _bare(text: str) -> str:
    return "".join(text.split())
