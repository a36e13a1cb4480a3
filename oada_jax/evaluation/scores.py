"""The one scorer: exact-span precision, recall and F1."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oada_jax.document import Document
from oada_jax.evaluation.terminal import printable


@dataclass(frozen=True)
class Score:
    """Rates are in percent, and 0 where their denominator is."""

    correct: int
    predicted: int
    gold: int
    f1_interval: tuple[float, float] | None = None

    @property
    def precision(self) -> float:
        return 100 * self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return 100 * self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.correct / max(self.predicted + self.gold, 1)

    def to_dict(self) -> dict[str, Any]:
        names = ("f1", "precision", "recall", "correct", "predicted", "gold", "f1_interval")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclass(frozen=True)
class Scores:
    micro: Score
    per_label: dict[str, Score]

    def to_dict(self) -> dict[str, Any]:
        per_label = {label: score.to_dict() for label, score in self.per_label.items()}
        return {**self.micro.to_dict(), "per_label": per_label}

    def rows(self) -> list[list[str]]:
        """The header, a row for each label, and the average."""
        rows = [["label", "precision", "recall", "F1", "gold"]]
        if self.micro.f1_interval:
            rows[0].append("F1's 95% interval")
        for label, own in [*self.per_label.items(), ("micro average", self.micro)]:
            rates = (f"{rate:.2f}" for rate in (own.precision, own.recall, own.f1))
            rows.append([printable(label), *rates, str(own.gold)])
            if own.f1_interval:
                rows[-1].append("{:.1f} to {:.1f}".format(*own.f1_interval))
        return rows

    def table(self) -> str:
        rows = self.rows()
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join([label.ljust(first), *map(str.rjust, cells, widths, strict=True)])
            for label, *cells in rows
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
