"""Each gold and each predicted entity, paired up and sorted by what went wrong."""

from collections.abc import Iterator
from typing import NamedTuple

from oada_jax.document import Document, Entity

CORRECT = "correct"
# In the order in which pairs are sought: whether the span is the same, and whether the label is.
_PAIRED = {
    CORRECT: (True, True),
    "wrong label": (True, False),
    "wrong edges": (False, True),
    "wrong label and edges": (False, False),
}
KINDS = (*_PAIRED, "missed", "spurious")


class Outcome(NamedTuple):
    kind: str
    gold: Entity | None
    predicted: Entity | None


def outcomes(gold: Document, predicted: Document) -> Iterator[Outcome]:
    """Every entity of either is in exactly one outcome. Only spans that overlap are paired."""
    exact = set(gold.entities) & set(predicted.entities)
    yield from (Outcome(CORRECT, e, e) for e in predicted.entities if e in exact)
    wanted, guessed = ([e for e in d.entities if e not in exact] for d in (gold, predicted))
    for kind, likeness in list(_PAIRED.items())[1:]:
        for truth in list(wanted):
            if guess := next((g for g in guessed if _likeness(truth, g) == likeness), None):
                wanted.remove(truth)
                guessed.remove(guess)
                yield Outcome(kind, truth, guess)
    yield from (Outcome("missed", truth, None) for truth in wanted)
    yield from (Outcome("spurious", None, guess) for guess in guessed)


def _likeness(truth: Entity, guess: Entity) -> tuple[bool, bool] | None:
    if guess.end <= truth.start or truth.end <= guess.start:
        return None
    return (truth.start, truth.end) == (guess.start, guess.end), truth.label == guess.label
