"""CoNLL columns: a token a line, with its tag last or, as in MIT's own files, first."""

from itertools import groupby
from pathlib import Path

import regex

from oada_jax.data.files import read_lines
from oada_jax.data.tokens import from_token_spans, is_tag, spans_of_tags
from oada_jax.document import Document
from oada_jax.errors import OadaError


def read_columns(path: Path) -> list[Document]:
    rows = [
        (number, [] if line.startswith("-DOCSTART-") else regex.findall(r"[^ \t]+", line))
        for number, line in enumerate(read_lines(path), start=1)
    ]
    filled = [(number, cells) for number, cells in rows if cells]
    tags_first, tags_last = (sum(is_tag(cells[at]) for _, cells in filled) for at in (0, -1))
    token_at, tag_at = (-1, 0) if tags_first > tags_last else (0, -1)
    for number, cells in filled:
        if len(cells) < 2 or not is_tag(cells[tag_at]):
            raise OadaError(
                f"{path}, line {number}: expected a token and a tag such as O or B-PER, "
                f"separated by spaces or tabs, and found {' '.join(cells)[:60]!r}."
            )

    documents = []
    for is_sentence, group in groupby((cells for _, cells in rows), key=bool):
        if is_sentence:
            tokens, tags = zip(*((cells[token_at], cells[tag_at]) for cells in group), strict=True)
            documents.append(from_token_spans(tokens, spans_of_tags(tags)))
    return documents
