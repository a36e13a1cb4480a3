"""Lu and Roth's layout of nested corpora such as ACE-2005 and GENIA. Offsets count tokens."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import regex

from oada_jax.data.files import located
from oada_jax.data.tokens import TokenSpan, from_token_spans
from oada_jax.document import Document

_SPAN = regex.compile(r"(\d+),(\d+)(?:,\d+,\d+)? (?:G#)?([^\s|]+)")


def has_span_lines(lines: Sequence[str]) -> bool:
    return any(_SPAN.fullmatch(line.strip().split("|")[0]) for line in lines)


def read_lu_roth(lines: Sequence[str], path: Path) -> Iterator[Document]:
    """Blocks of tokens, perhaps POS tags, and perhaps spans, with blank lines between."""
    block: list[str] = []
    for number, line in enumerate([*lines, ""], start=1):
        if line.strip():
            block.append(line.strip())
        elif block:
            with located(path, f"line {number - len(block)}"):
                document = _sentence(block)
            yield document
            block = []


def _sentence(block: list[str]) -> Document:
    tokens, *rest = block
    spans: list[TokenSpan] = []
    if rest and _SPAN.match(rest[-1]):
        for item in rest.pop().split("|"):
            if not (match := _SPAN.fullmatch(item.strip())):
                raise ValueError(f"{item!r} is not a span such as '3,5 PER'")
            spans.append((int(match[1]), int(match[2]), match[3]))
    # POS tags have no digits. Their number can differ from the tokens' in real files.
    if len(rest) > 1 or (rest and regex.search(r"\d", rest[0])):
        raise ValueError("expected tokens, then POS tags, then spans such as '3,5 PER'")
    return from_token_spans(tokens.split(), spans)
