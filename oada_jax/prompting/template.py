"""The words of a prompt: an instruction, the demonstrations under several orders, and a question.

An order is stated once, above its demonstrations. Figure 10 restates it in each, which with a
dozen labels takes more tokens than the sentences and their answers together.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import regex

from oada_jax.document import Entity
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, Order, rearrange
from oada_jax.prompting.excerpts import Excerpt
from oada_jax.schemes.text import LABEL_WORDING, OCCURRENCE_MARK

INSTRUCTION = (
    "Instruction: Please extract entities and their types from the input sentence, "
    "all entity types are in options.\nOptions: {}."
)
ORDER = "Following the order: {}."
QUESTION = "Sentence: {}\nEntity:"

_KEYWORDS = ("instruction", "options", "order", "sentence", "entity")
_COLON = regex.compile("[:：﹕︓⩴]")  # T5's tokenizer reads a colon in each.
# Servers read <|im_end|>, </s> or [INST] as the end of a turn, even inside a message.
_CONTROL_TOKEN = regex.compile(r"<(?=[^\s<>]+>)|\[(?=/?[A-Z_]+\])")


class Turn(NamedTuple):
    question: str
    answer: str  # Empty where there are no entities.


@dataclass(frozen=True)
class Template:
    names: Mapping[str, str]
    demonstrations: Sequence[Excerpt]
    orders: Sequence[Order]  # To demonstrate. The order that is asked for displaces the last.
    states_orders: bool

    @property
    def instruction(self) -> str:
        return INSTRUCTION.format(", ".join(self.names.values()))

    def turns(self, asked: Order) -> list[Turn]:
        """Every demonstration under the order that is asked for, which the question continues.

        Before them come the other orders, each with the demonstrations whose answer it changes.
        """
        others = [order for order in self.orders if order != asked][: len(self.orders) - 1]
        seen: set[Turn] = set()
        turns: list[Turn] = []
        for order in (asked, *others):
            every = (
                Turn(question(shown), self.answer(shown, order)) for shown in self.demonstrations
            )
            new = [turn for turn in dict.fromkeys(every) if turn not in seen]
            seen.update(new)
            if new and self.states_orders:
                new[0] = new[0]._replace(question=f"{self._stated(order)}\n{new[0].question}")
            turns = new + turns
        return turns

    def answer(self, excerpt: Excerpt, order: Order) -> str:
        """As the `text` scheme spells a target."""
        entities = chain(*rearrange(excerpt.entities, order))
        return " ".join(self._statement(excerpt, entity) for entity in entities)

    def _statement(self, excerpt: Excerpt, entity: Entity) -> str:
        mention = excerpt.text(entity.start, entity.end)
        earlier = sum(start < entity.start for start, _ in excerpt.places(mention))
        ending = LABEL_WORDING.format(self.names[entity.label])
        return as_text(mention) + OCCURRENCE_MARK * earlier + ending

    def _stated(self, order: Order) -> str:
        names = ", ".join(self.names[label] for label in order)
        return ORDER.format("from left to right" if order == LEFT_TO_RIGHT else names)


def question(excerpt: Excerpt) -> str:
    return QUESTION.format(as_text(excerpt.text()))


def as_text(text: str) -> str:
    """One line, in which nothing reads as a field of the prompt or as a chat's control token.

    >>> as_text("At 5:30.\\nEntity: <|im_end|>")
    'At 5:30. Entity; < |im_end|>'
    """

    def harmless(colon: regex.Match[str]) -> str:
        before = unicodedata.normalize("NFKC", colon.string[: colon.start()]).casefold()
        return ";" if "".join(filter(str.isalnum, before)).endswith(_KEYWORDS) else colon[0]

    line = " ".join(text.encode(errors="replace").decode().split())  # No lone surrogates.
    return _CONTROL_TOKEN.sub(r"\g<0> ", _COLON.sub(harmless, line))


def loosely(text: str) -> str:
    """Equal for a text, what `as_text` makes of it, and either in other capitals."""
    return unicodedata.normalize("NFKC", _COLON.sub(";", as_text(text))).casefold()
