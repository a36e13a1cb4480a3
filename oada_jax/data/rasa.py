"""Rasa's YAML, whose examples carry their entities inline."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import regex
import yaml

from oada_jax.data.files import located, parse_json, report_left_out
from oada_jax.data.spans import label
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError

# [text](label), [text](label:synonym), [text]{"entity": ...} or [text][{...}, {...}]
_MARKUP = regex.compile(r"\[([^\[\]]+)\](?:\(([^:)]+)(?::[^)]*)?\)|(\{[^}]+\}|\[\s*\{.*?\}\s*\]))")


def is_rasa(lines: Sequence[str]) -> bool:
    return any(regex.fullmatch(r"nlu\s*:\s*(#.*)?", line.rstrip()) for line in lines)


def read_rasa(lines: Sequence[str], path: Path) -> list[Document]:
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse("".join(lines))):
            raise OadaError(f"{path} uses YAML aliases, which are not read. Write them out.")
        # Nodes rather than values: they know their lines, and "yes" and "007" stay text.
        root = yaml.compose("".join(lines))
    except (yaml.YAMLError, RecursionError) as error:
        raise OadaError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    documents, left_out = [], []
    with located(path):
        for item in map(_mapping, _mapping(root)["nlu"].value):
            if "intent" not in item:
                left_out.append("synonym, regex and lookup lists, which hold no sentences")
                continue
            for number, example in _examples(item["examples"]):
                with located(path, f"line {number}"):
                    documents.append(_document(example, item["intent"].value))
    report_left_out(path, left_out)
    return documents


def _mapping(node: Any) -> dict[str, Any]:
    return {key.value: value for key, value in node.value}


def _examples(node: Any) -> Iterator[tuple[int, str]]:
    if isinstance(node, yaml.ScalarNode):
        for number, line in enumerate(node.value.split("\n"), start=node.start_mark.line + 2):
            if line.strip() and not line.lstrip().startswith("#"):
                yield number, line.strip().removeprefix("-").strip()
        return
    for item in node.value:
        text = item if isinstance(item, yaml.ScalarNode) else _mapping(item)["text"]
        yield text.start_mark.line + 1, text.value.strip()


def _document(example: str, intent: str) -> Document:
    text, entities, copied = "", [], 0
    for match in _MARKUP.finditer(example):
        text, copied = text + example[copied : match.start()], match.end()
        marks = [{"entity": match[2]}] if match[2] else parse_json(match[3])
        for mark in marks if isinstance(marks, list) else [marks]:
            entities.append(Entity(len(text), len(text) + len(match[1]), label(mark["entity"])))
        text += match[1]
    return Document(text + example[copied:], tuple(entities), {"intent": intent})
