"""The formats that `oada convert` writes."""

import csv
import io
from bisect import bisect_left
from collections.abc import Callable, Sequence

from oada_jax.data.files import report_left_out
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.tables import FORMULA, OUR_HEADER
from oada_jax.data.words import split_words
from oada_jax.document import Document


def to_conll(documents: Sequence[Document]) -> str:
    """BIO, with a column for each level of nesting. Tokens end at spaces and at entities' edges."""
    sentences, left_out = [], []
    for document in documents:
        words = split_words(document, pretokenized=True)
        starts = [start for start, _ in words]
        levels = [["O"] * len(words)]
        for entity in document.entities:
            first, stop = bisect_left(starts, entity.start), bisect_left(starts, entity.end)
            if first == stop:
                left_out.append("entities that are only whitespace")
                continue
            if not any(set(tags[first:stop]) == {"O"} for tags in levels):
                levels.append(["O"] * len(words))
            tags = next(tags for tags in levels if set(tags[first:stop]) == {"O"})
            tags[first:stop] = [f"B-{entity.label}"] + [f"I-{entity.label}"] * (stop - first - 1)
        if words:
            sentences.append([[document.text[start:end] for start, end in words], *levels])
        else:
            left_out.append("documents that have no words")
    report_left_out("CoNLL output", left_out)
    width = max(map(len, sentences), default=0)
    return "".join(
        "".join(
            "\t".join([*row, *["O"] * (width - len(row))]) + "\n"
            for row in zip(*sentence, strict=True)
        )
        + "\n"
        for sentence in sentences
    )


def to_csv(documents: Sequence[Document]) -> str:
    """A row for each entity, and one for a document that has none."""
    output = io.StringIO()
    writer = csv.writer(output)
    ids = [str(document.fields.get("id", "")).strip() for document in documents]
    if not all(ids) or len(set(ids)) < len(ids):
        ids = [str(number) for number in range(1, len(ids) + 1)]
    has_scores = any(e.score is not None for document in documents for e in document.entities)
    writer.writerow([*OUR_HEADER, *["score"] * has_scores])
    for identity, document in zip(ids, documents, strict=True):
        spans = [
            [e.start, e.end, e.label, document.mention(e), *[e.score] * has_scores]
            for e in document.entities
        ]
        for span in spans or [[""] * (4 + has_scores)]:
            writer.writerow(map(_inert, [identity, document.text, *span]))
    return output.getvalue()


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


WRITERS: dict[str, Callable[[Sequence[Document]], str]] = {
    "jsonl": to_jsonl,
    "conll": to_conll,
    "csv": to_csv,
}
