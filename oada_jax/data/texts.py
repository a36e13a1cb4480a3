"""Text to tag, read as it is needed: plain lines, JSON Lines or a table, from a file or a pipe."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from oada_jax.data import columns, tables
from oada_jax.data.character_records import task_text_key, text_key
from oada_jax.data.files import SAMPLE_BYTES, Lines, decoded, lines_of, located, readable
from oada_jax.data.rasa import is_rasa
from oada_jax.data.reading import read_labelled, read_linked_files
from oada_jax.data.records import Placed, json_lines, json_records, opens_json, read_records
from oada_jax.data.token_records import token_key
from oada_jax.document import Document
from oada_jax.errors import OadaError

STANDARD_INPUT = Path("-")
_TABLE_SUFFIXES = (".csv", ".tsv")


def stream_texts(path: Path, column: str | None = None) -> Iterator[Document]:
    """`column` names the text's column or field. Labelled formats are read whole."""
    if path != STANDARD_INPUT and (documents := read_linked_files(path)) is not None:
        yield from documents
        return
    with readable(path):
        source = sys.stdin.fileno() if path == STANDARD_INPUT else path
        stream = io.BufferedReader(io.FileIO(source, closefd=path != STANDARD_INPUT), SAMPLE_BYTES)
        sample = stream.peek()
    if b"\0" not in sample:  # It may end in the middle of a character.
        sample = sample[: sample.rfind(b"\n") + 1] or sample
    name = Path("standard input") if path == STANDARD_INPUT else path
    head = decoded(io.BytesIO(sample), sample, name).readlines(50_000)
    with decoded(stream, sample, name) as text:
        yield from _documents(head, lines_of(text, name), name, column)


def _documents(
    head: Sequence[str], lines: Iterator[str], path: Path, column: str | None
) -> Iterator[Document]:
    opening = "".join(head).strip()
    if opens_json(opening) or (opening and path.suffix in (".json", ".jsonl")):
        first = opening.split("\n")[0].strip()
        has_lines = first.startswith('{"') and first.endswith("}") and path.suffix != ".json"
        records = json_lines(lines, path) if has_lines else json_records(list(lines), path)
        return chain.from_iterable(_from_record(record, path, column) for record in records)
    is_table = column or path.suffix.lower() in _TABLE_SUFFIXES
    table = tables.find_table(head if is_table else head[:1], {"text", "token"}, text=column)
    # A first line such as "Review, please" is no header.
    has_header = table and len(table.names) > 1 and not table.spaced and path.suffix != ".txt"
    if table and "text" in table.roles and (is_table or has_header):
        return _from_table(table, lines, path)
    splits = (columns.split_columns(head), columns.split_piped(head))
    is_tagged = len(opening.split()) > 8 and max(map(columns.tagged_share, splits)) > 0.9
    if not column and (
        is_tagged or is_rasa(head) or (table and {"token", "label"} <= table.roles.keys())
    ):
        return iter(read_labelled(list(lines), path))
    if is_table and opening:
        raise OadaError(
            f"{path}, line 1: there is no column {column or 'text'!r} in {head[0].strip()!r:.80}. "
            "Name the text's column with --column."
        )
    return (Document(line.rstrip("\r\n")) for line in lines)


def _from_record(placed: Placed, path: Path, column: str | None) -> list[Document]:
    """Labels are not read where they need not be, so a fault in them stops nothing."""
    record: Any = placed[1]
    if isinstance(record, str):
        return [Document(record)]
    with located(path, placed[0]):
        if isinstance(record, dict) and isinstance(record.get("data"), dict):  # Label Studio's.
            column = column or task_text_key(record["data"])
            record = record["data"] | {key: record[key] for key in record.keys() & {"id"}}
        if not isinstance(record, dict) or record.keys() & {"paragraphs", "sentences"}:
            return read_records([placed], path)
        if not isinstance(record.get("text"), str) and (tokens := token_key(record)):
            record = record | {"text": " ".join(record[tokens])}
        key = column or text_key(record)
        if not isinstance(record[key], str):
            raise ValueError(f"the text must be a string, not {record[key]!r:.40}")
    replaced = ("entities", "text") if key == "text" else ("entities",)
    return [_document(record[key], (pair for pair in record.items() if pair[0] not in replaced))]


def _document(text: str, others: Iterable[tuple[str, Any]]) -> Document:
    """A field whose name the output needs is kept under another."""
    return Document(
        text, (), {f"input_{k}" if k in ("text", "entities") else k: x for k, x in others if k}
    )


def _from_table(table: tables.Table, lines: Lines, path: Path) -> Iterator[Document]:
    for _, cells in table.rows(lines, path):
        if cells:
            others = (
                pair
                for at, pair in enumerate(zip(table.names, cells, strict=True))
                if at != table.roles["text"]
            )
            yield _document(table.cell(cells, "text"), others)
