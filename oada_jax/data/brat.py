"""brat standoff: each `.ann` file beside its `.txt`."""

from collections.abc import Sequence
from pathlib import Path

import regex

from oada_jax.data.files import located, read_lines, report_left_out
from oada_jax.data.spans import GivenSpan, from_character_spans
from oada_jax.document import Document

_TEXT_BOUND = regex.compile(r"T\S*\t(\S+) (?:(\d+) (\d+);?)+(?:\t(.*))?")


def read_brat(annotation_files: Sequence[Path], name: Path) -> list[Document]:
    """An entity in several pieces becomes the span from its first to its last."""
    documents, left_out = [], []
    for path in annotation_files:
        text, spans = "".join(read_lines(path.with_suffix(".txt"))), []
        for number, line in enumerate(read_lines(path), start=1):
            if not line.startswith("T"):
                left_out += ["relations, events, attributes and notes"] * bool(line.strip())
                continue
            with located(path, f"line {number}"):
                if not (match := _TEXT_BOUND.fullmatch(line.rstrip("\r\n"))):
                    raise ValueError("expected an id, a tab, and then a span such as 'PER 0 5'")
                starts, ends = (list(map(int, match.captures(group))) for group in (2, 3))
                mention = match[4] if len(starts) == 1 else None
                spans.append(GivenSpan(min(starts), max(ends), match[1], mention))
                left_out += ["gaps inside entities, which now span them"] * (len(starts) - 1)
        with located(path):
            documents.append(from_character_spans(text, spans, {"id": path.stem}))
    report_left_out(name, left_out)
    return documents
