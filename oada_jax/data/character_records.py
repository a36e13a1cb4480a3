"""Records whose offsets count characters: ours, doccano's, Prodigy's, spaCy's, Label Studio's."""

from collections.abc import Iterator, Mapping
from typing import Any

from oada_jax.data.spans import GivenSpan, from_character_spans
from oada_jax.document import Document

type Record = Mapping[str, Any]

TEXT_KEYS = ("text", "sentence", "content", "data", "utterance", "document", "message", "body")
_STARTS = ("start", "start_offset", "start_char", "begin")
_ENDS = ("end", "end_offset", "end_char")
_LABELS = ("label", "labels", "entity_type", "type", "tag", "entity")
_DOCCANO_KEYS = ("label", "labels")
# These have offsets too, and are not entities.
_OTHER_SPANS = ("tokens", "sents", "relations")


class LeftOut(str):
    """Why a record gave no document, as the end of "left out 3 ..."."""


def text_key(record: Record) -> str:
    for key in TEXT_KEYS:
        for theirs, value in record.items():
            if theirs.lower() == key and (isinstance(value, str) or key == "text"):
                return theirs
    raise KeyError("text")


def read_text_record(record: Record) -> Document | LeftOut:
    key = text_key(record)
    if "entities" in record:
        lists = {"entities": record["entities"] or []}
    elif record.get("answer") in ("reject", "ignore"):
        return LeftOut(f"examples answered {record['answer']!r} in Prodigy")
    else:
        lists = {name: spans for name, value in record.items() if (spans := _spans_in(name, value))}
    items = [item for spans in lists.values() for item in spans]
    from_doccano = any(
        "start_offset" in item if isinstance(item, dict) else name in _DOCCANO_KEYS
        for name, spans in lists.items()
        for item in spans
    )
    fields = {name: value for name, value in record.items() if name != key and name not in lists}
    if "entities" not in record:  # Another tool's tokens, and its empty lists of spans.
        fields = {name: value for name, value in fields.items() if name != "tokens" and value != []}
    spans = [span for item in items for span in given_spans(item)]
    return from_character_spans(record[key], spans, fields, utf16=from_doccano)


def read_label_studio(task: Record) -> Iterator[Document | LeftOut]:
    """A document for each annotator's answer that differs, or for the ground truth alone."""
    given = task.get("annotations") or task.get("completions") or []
    answers = [a for a in given if not a.get("was_cancelled") and not a.get("skipped")]
    answers = [a for a in answers if a.get("ground_truth")] or answers
    if not answers:
        yield LeftOut("Label Studio tasks that were skipped or have no annotation")
    key = task_text_key(task["data"])
    fields = {name: value for name, value in task["data"].items() if name != key}
    fields |= {"id": task["id"]} if "id" in task else {}
    documents = []
    for answer in answers:
        values = [result.get("value", {}) for result in answer["result"]]
        spans = [span for v in values if "start" in v and "labels" in v for span in given_spans(v)]
        documents.append(from_character_spans(task["data"][key], spans, fields))
        if others := [v for v in values if "start" in v and "labels" not in v]:
            yield from [LeftOut("Label Studio regions that are not from a Labels tag")] * len(
                others
            )
    yield from dict.fromkeys(documents)


def task_text_key(data: Record) -> str:
    strings = [key for key, value in data.items() if isinstance(value, str)]
    return strings[0] if len(strings) == 1 else text_key(data)


def given_spans(item: Any) -> list[GivenSpan]:
    """From [start, end, label], or from an object under any of the usual names."""
    if isinstance(item, list | tuple) and len(item) >= 3:
        return [GivenSpan(*item[:3])]
    if not isinstance(item, dict):
        raise ValueError(f"{item!r:.40} is not an entity with a start, an end and a label")
    if item.get("answer") in ("reject", "ignore"):  # Prodigy's mark of a span that is wrong.
        return []
    start, end, labels = (_first(item, keys) for keys in (_STARTS, _ENDS, _LABELS))
    mention = item["text"] if isinstance(item.get("text"), str) else None
    score = item["score"] if isinstance(item.get("score"), int | float) else None
    labels = labels if isinstance(labels, list) and labels else [labels]
    return [GivenSpan(start, end, label, mention, score) for label in labels]


def _first(item: Record, keys: tuple[str, ...]) -> Any:
    return item[next((key for key in keys if key in item), keys[0])]


def _spans_in(name: str, value: Any) -> list[Any]:
    """Whatever looks like spans, under any name, so that none is passed over."""
    if name == "spans" and isinstance(value, dict):  # spaCy's span groups.
        return [span for group in value.values() for span in group]
    if name in _OTHER_SPANS or not isinstance(value, list) or not value:
        return []
    if isinstance(first := value[0], dict):
        return value if {*_STARTS, *_LABELS[:1]} & first.keys() else []
    return value if isinstance(first, list | tuple) and len(first) >= 3 else []
