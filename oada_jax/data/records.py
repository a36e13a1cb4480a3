"""JSON and JSON Lines: finds the records, and hands each to the reader of its layout."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import regex

from oada_jax.data import token_records
from oada_jax.data.character_records import LeftOut, read_label_studio, read_text_record
from oada_jax.data.files import Lines, located, parse_json, report_left_out
from oada_jax.document import Document

type Placed = tuple[str, Any]  # A record, after its place in the file.

_OPENING = regex.compile(
    r'\s*(\[\s*([{\[\]]|"([^"\\]|\\.)*"\s*[,\]])|\{\s*("([^"\\]|\\.)*"\s*:|\}))'
)
_WRAPPERS = ("rasa_nlu_data", "common_examples", "annotations", "data", "examples", "documents")


def opens_json(head: str) -> bool:
    return _OPENING.match(head) is not None


def json_lines(lines: Lines, name: object) -> Iterator[Placed]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            with located(name, f"line {number}"):
                record = parse_json(line)
            yield f"line {number}", record


def json_records(lines: Sequence[str], name: object) -> list[Placed]:
    filled = [line for line in lines if line.strip()]
    if len(filled) > 1 and regex.fullmatch(r'[{\[].*["\w].*[}\]]\s*', filled[0]):
        return list(json_lines(lines, name))
    with located(name):
        content = parse_json("".join(lines))
    while isinstance(content, dict) and (inner := _wrapped(content)):
        content = inner
    if isinstance(content, dict) or _is_pair(content):
        return [("line 1", content)]
    return [(f"item {number}", item) for number, item in enumerate(content, 1) if item is not None]


def read_records(records: Iterable[Placed], path: Path) -> list[Document]:
    records = list(records)
    documents: list[Document] = []
    left_out: list[str] = []
    tag_names = token_records.tag_names(path.parent)
    for place, record in records:
        with located(path, place):
            for item in _read_record(record, tag_names):
                if isinstance(item, LeftOut):
                    left_out.append(item)
                else:
                    documents.append(item)
    with located(path):
        token_records.check_ends_are_inclusive([record for _, record in records])
    report_left_out(path, left_out)
    return documents


def _read_record(record: Any, tag_names: Sequence[str]) -> Iterable[Document | LeftOut]:
    if _is_pair(record):  # spaCy's (text, annotations).
        record = {**record[1], "text": record[0]}
    if not isinstance(record, dict):
        raise ValueError(f'expected an object with a "text" or "tokens", and found {record!r:.40}')
    if isinstance(record.get("data"), dict):
        return read_label_studio(record)
    if "paragraphs" in record:
        return token_records.read_spacy(record)
    if token_records.is_token_record(record):
        return token_records.read_token_record(record, tag_names)
    return [read_text_record(record)]


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [str, dict]


def _wrapped(content: dict[str, Any]) -> Any:
    """The records of a file that holds them under one key, as Rasa's JSON does."""
    is_record = isinstance(content.get("data"), dict | str) or content.keys() & {"text", "tokens"}
    inner = (content[key] for key in _WRAPPERS if isinstance(content.get(key), list | dict))
    return None if is_record else next(inner, None)
