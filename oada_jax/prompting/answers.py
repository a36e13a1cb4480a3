"""What a prompted model is asked, and what comes back."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from oada_jax.document import Entity
from oada_jax.preprocessing.orders import Order
from oada_jax.prompting.excerpts import Excerpt
from oada_jax.schemes.passages import Passage


class Question(NamedTuple):
    passage: Passage
    excerpt: Excerpt
    order: Order


class Answer(NamedTuple):
    entities: Sequence[Entity] = ()  # In the passage's token offsets.
    ungrounded: int = 0  # Statements that named no span of the passage, or no label.
    fault: str = ""  # Why the reply is no answer at all: "empty", "cut off" or "unreadable".


class PromptedModel(Protocol):
    def prompt(self, question: Question) -> str: ...

    def answer(self, questions: Sequence[Question]) -> Iterator[tuple[int, Answer]]:
        """Each question's index and its answer, in the order in which they finish."""
