"""Document and Entity, the only currency between stages."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self


@dataclass(frozen=True, order=True)
class Entity:
    """A labelled span. Offsets count code points and the end is exclusive.

    Equality ignores the score, so a prediction equals the gold entity that it matches.
    """

    start: int
    end: int
    label: str
    score: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Document:
    """A text, its entities from left to right, and fields such as `id` that travel with it."""

    text: str
    entities: tuple[Entity, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        for entity in self.entities:
            if not 0 <= entity.start < entity.end <= len(self.text):
                raise ValueError(
                    f"{entity.label!r} at {entity.start}-{entity.end} is not a span of a text of "
                    f"{len(self.text)} characters"
                )
        # Outer entities go before the ones nested in them.
        ordered = sorted(set(self.entities), key=lambda e: (e.start, -e.end, e.label))
        object.__setattr__(self, "entities", tuple(ordered))

    def mention(self, entity: Entity) -> str:
        return self.text[entity.start : entity.end]

    def with_entities(self, entities: Iterable[Entity]) -> Self:
        return replace(self, entities=tuple(entities))

    @property
    def has_overlaps(self) -> bool:
        return any(right.start < left.end for left, right in pairwise(self.entities))


def untagged(text: str | Document) -> Document:
    if not isinstance(text, str | Document):
        raise TypeError(f"Only a string or a Document can be tagged, not {text!r:.40}.")
    return Document(text) if isinstance(text, str) else text.with_entities(())


def shifted(entities: Iterable[Entity], offset: int) -> tuple[Entity, ...]:
    return tuple(Entity(e.start + offset, e.end + offset, e.label) for e in entities)


def in_layers(entities: Iterable[Entity]) -> list[list[Entity]]:
    """Lists without overlaps, from left to right. Outer entities come in the earlier ones."""
    layers: list[list[Entity]] = []
    for entity in sorted(entities, key=lambda e: (e.start, -e.end, e.label)):
        if (layer := next((own for own in layers if own[-1].end <= entity.start), None)) is None:
            layers.append(layer := [])
        layer.append(entity)
    return layers


def labels_of(documents: Iterable[Document]) -> tuple[str, ...]:
    return tuple(sorted({entity.label for document in documents for entity in document.entities}))
