"""The layouts in which nested corpora such as ACE-2005 and GENIA are kept. Offsets count tokens."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import regex

from oada_jax.data.files import located, read_json_lines, read_lines
from oada_jax.data.tokens import TokenSpan, from_token_spans
from oada_jax.document import Document
from oada_jax.errors import OadaError

_LU_ROTH_SPAN = regex.compile(r"(\d+),(\d+)(?:,\d+,\d+)? (?:G#)?([^\s|]+)")
_FIELDS = {"id": "sent_id", "doc_id": "doc_id"}


def read_nested(path: Path) -> list[Document]:
    """Tells the layout from the content. docs/data.md lists them."""
    lines = read_lines(path)
    opening = "".join(lines).lstrip()
    if regex.match(r"\[\s*[{\]]", opening):
        with located(path, "the array"):
            array = json.loads("\n".join(lines))
        records = [(f"item {number}", record) for number, record in enumerate(array, start=1)]
    elif opening.startswith("{"):
        records = list(read_json_lines(path))
    else:
        return list(_read_lu_roth(path, lines))

    documents: list[Document] = []
    for place, record in records:
        with located(path, place):
            documents += _sentences(record) if "sentences" in record else [_sentence(record)]
    if records and "sentences" in records[0][1]:
        _check_ends_are_inclusive(path, [record for _, record in records])
    return documents


def _sentence(record: dict[str, Any]) -> Document:
    """OneIE, or Locate-and-Label. Ends are exclusive."""
    if "entity_mentions" in record:
        spans = [(e["start"], e["end"], e["entity_type"]) for e in record["entity_mentions"]]
    else:
        spans = [(e["start"], e["end"], e["type"]) for e in record["entities"]]
    fields = {ours: record[theirs] for ours, theirs in _FIELDS.items() if theirs in record}
    return from_token_spans(record["tokens"], spans, **fields)


def _sentences(record: dict[str, Any]) -> Iterator[Document]:
    """BARTNER (`ners`), or DyGIE++ (`ner`), whose offsets run on. Ends are inclusive."""
    restarts = "ners" in record
    base = 0
    for tokens, entities in zip(
        record["sentences"], record["ners" if restarts else "ner"], strict=True
    ):
        spans = [(start - base, end + 1 - base, label) for start, end, label, *_ in entities]
        try:
            yield from_token_spans(tokens, spans)
        except ValueError as error:
            raise ValueError(
                f"{error}, if ends are inclusive, as they are in this layout"
            ) from error
        base += 0 if restarts else len(tokens)


def _check_ends_are_inclusive(path: Path, records: list[dict[str, Any]]) -> None:
    """Some files use these field names with exclusive ends, and would be misread in silence."""
    sentences = (spans for record in records for spans in record.get("ners", record.get("ner", ())))
    lengths = [end - start for spans in sentences for start, end, *_ in spans]
    if len(lengths) >= 50 and min(lengths) > 0:
        raise OadaError(
            f"{path}: none of its {len(lengths)} entities is one token long, so its ends look "
            "exclusive. In this layout they are inclusive: subtract 1 from each."
        )


def _read_lu_roth(path: Path, lines: list[str]) -> Iterator[Document]:
    """Blocks of tokens, perhaps POS tags, and perhaps spans, with blank lines between."""
    block: list[str] = []
    for number, line in enumerate([*lines, ""], start=1):
        if line.strip():
            block.append(line.strip())
        elif block:
            with located(path, f"line {number - len(block)}"):
                document = _lu_roth_sentence(block)
            yield document
            block = []


def _lu_roth_sentence(block: list[str]) -> Document:
    tokens, *rest = block
    spans: list[TokenSpan] = []
    if rest and _LU_ROTH_SPAN.match(rest[-1]):
        for item in rest.pop().split("|"):
            if not (match := _LU_ROTH_SPAN.fullmatch(item.strip())):
                raise ValueError(f"{item!r} is not a span such as '3,5 PER'")
            spans.append((int(match[1]), int(match[2]), match[3]))
    # POS tags have no digits. Their number can differ from the tokens' in real files.
    if len(rest) > 1 or (rest and regex.search(r"\d", rest[0])):
        raise ValueError("expected tokens, then POS tags, then spans such as '3,5 PER'")
    return from_token_spans(tokens.split(), spans)
