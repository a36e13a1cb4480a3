"""A tagged document on one line of a terminal."""

from oada_jax.document import Document


def show(document: Document) -> str:
    """Brackets each entity.

    >>> from oada_jax.document import Entity
    >>> show(Document("Bank of Spain", (Entity(0, 13, "ORG"), Entity(8, 13, "LOC"))))
    '[Bank of [Spain | LOC] | ORG]'
    """
    characters = list(document.text)
    for entity in reversed(document.entities):
        characters[entity.start] = f"[{characters[entity.start]}"
        characters[entity.end - 1] += f" | {entity.label}]"
    return printable("".join(characters))


def printable(text: str) -> str:
    """Control characters become spaces, so that text stays text."""
    return "".join(character if character.isprintable() else " " for character in text)
