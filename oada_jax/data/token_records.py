"""Records whose offsets count tokens: Hugging Face's and its kin, GLiNER, spaCy, ACE layouts."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from oada_jax.data.character_records import Record, given_spans
from oada_jax.data.spans import from_character_spans
from oada_jax.data.tokens import from_tags, from_token_spans, is_tag, with_prefixes
from oada_jax.document import Document

TOKEN_KEYS = ("tokens", "tokenized_text", "words", "token", "word", "sentence", "text")
TAG_KEYS = (
    *("ner_tags", "ner_labels", "ner_tag", "tags", "labels", "ner", "label", "tag"),
    *("bio_tags", "iob_tags", "bio", "slots", "word_labels", "entities"),
)
_SPAN_KEYS = ("entity_mentions", "entities", "spans", "ner")
_FIELDS = {"sent_id": "id", "id": "id", "doc_id": "doc_id"}


def is_token_record(record: Record) -> bool:
    has_text = isinstance(record.get("text"), str)
    if has_text and isinstance(record.get("entities"), list) and not _tag_key(record):
        return False
    spans_count_tokens = not has_text and token_key(record) is not None
    return "sentences" in record or spans_count_tokens or _tag_key(record) is not None


def read_token_record(record: Record, tag_names: Sequence[str]) -> Iterator[Document]:
    if "sentences" in record:
        yield from _sentences(record)
        return
    tokens = _tokens(record)
    fields = {ours: record[theirs] for theirs, ours in _FIELDS.items() if theirs in record}
    if key := _tag_key(record):
        tags = [_named(tag, tag_names) for tag in _as_list(record[key])]
        yield from_tags(tokens, with_prefixes(tags), **fields)
        return
    key = next((key for key in (*_SPAN_KEYS, *TAG_KEYS) if key in record), "ner_tags")
    inclusive = key == "ner"  # GLiNER's.
    spans = [span for item in record[key] for span in given_spans(item)]
    yield from_token_spans(tokens, [(s.start, s.end + inclusive, s.label) for s in spans], **fields)


def read_spacy(record: Record) -> Iterator[Document]:
    """spaCy's training JSON. A token whose tag is unknown there is taken to be outside."""
    for paragraph in record["paragraphs"]:
        if paragraph.get("raw") and paragraph.get("entities"):
            spans = [span for item in paragraph["entities"] for span in given_spans(item)]
            yield from_character_spans(paragraph["raw"], spans, {})
            continue
        for sentence in paragraph["sentences"]:
            tags = with_prefixes([token.get("ner") or "O" for token in sentence["tokens"]])
            yield from_tags([token["orth"] for token in sentence["tokens"]], tags)


def tag_names(folder: Path) -> list[str]:
    """The names of numbered tags, from the files that Hugging Face datasets keep beside them."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        features = json.loads((folder / "dataset_info.json").read_bytes())["features"]
        key = next((key for key in TAG_KEYS if key in features), None)
        return features[key]["feature"]["names"]
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        name_of = {n: name for name, n in json.loads((folder / "label.json").read_bytes()).items()}
        return [name_of[number] for number in range(len(name_of))]
    return []


def check_ends_are_inclusive(records: Sequence[Any]) -> None:
    """Some files use DyGIE++'s names with exclusive ends, and would be misread in silence."""
    documents = [record for record in records if isinstance(record, dict) and "sentences" in record]
    sentences = (
        spans for record in documents for spans in record["ners" if "ners" in record else "ner"]
    )
    lengths = [end - start for spans in sentences for start, end, *_ in spans]
    if len(lengths) >= 50 and min(lengths) > 0:
        raise ValueError(
            f"none of its {len(lengths)} entities is one token long, so its ends look "
            "exclusive. In this layout they are inclusive: subtract 1 from each"
        )


def _sentences(record: Record) -> Iterator[Document]:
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


def token_key(record: Record) -> str | None:
    lists = (key for key in TOKEN_KEYS if isinstance(record.get(key), list))
    return next((key for key in lists if not any(isinstance(t, dict) for t in record[key])), None)


def _tokens(record: Record) -> list[str]:
    strings = (key for key in TOKEN_KEYS if isinstance(record.get(key), str))
    return _as_list(record[token_key(record) or next(strings, "tokens")])


def _tag_key(record: Record) -> str | None:
    """Beside a string, only tags such as B-PER count: "tags" may as well be a ticket's keywords."""
    for key in TAG_KEYS:
        tags = _as_list(record.get(key))
        if tags and all(isinstance(tag, str | int) for tag in tags):
            if token_key(record) and not isinstance(record[key], str):
                return key
            if all(isinstance(tag, str) and is_tag(tag) for tag in tags) and len(tags) > 1:
                return key
    return None


def _as_list(value: Any) -> list[Any]:
    return value.split() if isinstance(value, str) else value if isinstance(value, list) else []


def _named(tag: str | int, names: Sequence[str]) -> str:
    if isinstance(tag, str):
        return tag
    if not 0 <= tag < len(names):
        raise ValueError(
            f"the tag {tag} is a number with no name. Write the names instead, or put a "
            'label.json such as {"O": 0, "B-PER": 1} beside the file'
        )
    return names[tag]
