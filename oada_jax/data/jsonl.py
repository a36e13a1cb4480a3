"""The native format, for writing: JSON Lines of `text` and `entities`, with other fields kept."""

import json
from collections.abc import Iterable
from typing import Any

from oada_jax.document import Document


def to_jsonl(documents: Iterable[Document]) -> str:
    return "".join(json.dumps(_to_record(document)) + "\n" for document in documents)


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
