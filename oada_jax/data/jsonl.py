"""The native format: JSON Lines of `text` and `entities`, with any other fields kept."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from oada_jax.data.files import located, offset, read_json_lines
from oada_jax.document import Document, Entity


def read_jsonl(path: Path) -> list[Document]:
    documents = []
    for place, record in read_json_lines(path):
        with located(path, place):
            documents.append(_from_record(record))
    return documents


def to_jsonl(documents: Iterable[Document]) -> str:
    return "".join(json.dumps(_to_record(document)) + "\n" for document in documents)


def _from_record(record: Any) -> Document:
    if not isinstance(record, dict) or not isinstance(record["text"], str):
        raise ValueError('expected an object whose "text" is a string')
    entities = []
    for entity in record.get("entities", ()):
        start, end, label = offset(entity["start"]), offset(entity["end"]), entity["label"]
        if not isinstance(label, str):
            raise ValueError(f"labels must be text, and one is {label!r}")
        entities.append(Entity(start, end, label, entity.get("score")))
    fields = {key: value for key, value in record.items() if key not in ("text", "entities")}
    return Document(record["text"], tuple(entities), fields)


def _to_record(document: Document) -> dict[str, Any]:
    entities = [
        {"start": entity.start, "end": entity.end, "label": entity.label}
        | (
            {}
            if entity.score is None
            else {"text": document.mention(entity), "score": entity.score}
        )
        for entity in document.entities
    ]
    return {**document.fields, "text": document.text, "entities": entities}
