"""The one scorer: exact-span precision, recall and F1."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oada_jax.document import Document


@dataclass(frozen=True)
class Score:
    """Rates are in percent, and 0 where their denominator is."""

    correct: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return 100 * self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return 100 * self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.correct / max(self.predicted + self.gold, 1)

    def to_dict(self) -> dict[str, float]:
        names = ("f1", "precision", "recall", "correct", "predicted", "gold")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Scores:
    micro: Score
    per_label: dict[str, Score]

    def to_dict(self) -> dict[str, Any]:
        per_label = {label: score.to_dict() for label, score in self.per_label.items()}
        return {**self.micro.to_dict(), "per_label": per_label}

    def table(self) -> str:
        rows = [*self.per_label.items(), ("micro average", self.micro)]
        width = max(len(label) for label, _ in rows)
        return "\n".join(
            [f"{'label':{width}}  precision  recall      F1    gold"]
            + [
                f"{label:{width}}  {s.precision:9.2f}  {s.recall:6.2f}  {s.f1:6.2f}  {s.gold:6d}"
                for label, s in rows
            ]
        )


def score(gold: Sequence[Document], predicted: Sequence[Document]) -> Scores:
    """An entity is correct if its start, end and label all are."""
    correct, guessed, wanted = Counter[str](), Counter[str](), Counter[str]()
    for truth, guess in zip(gold, predicted, strict=True):
        if truth.text != guess.text:
            raise ValueError(f"Cannot score {guess.text[:40]!r} against {truth.text[:40]!r}")
        correct.update(entity.label for entity in set(truth.entities) & set(guess.entities))
        guessed.update(entity.label for entity in guess.entities)
        wanted.update(entity.label for entity in truth.entities)
    return Scores(
        micro=Score(correct.total(), guessed.total(), wanted.total()),
        per_label={
            label: Score(correct[label], guessed[label], wanted[label])
            for label in sorted(guessed | wanted)
        },
    )
