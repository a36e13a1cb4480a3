"""How well entities' scores predict that they are right."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oada_jax.document import Document

CONFIDENT, _BINS = 0.9, 10


class Calibration(NamedTuple):
    """In percent. None where there is no entity to judge."""

    calibration_error: float | None  # The mean gap between score and precision, over ten bins.
    confident_precision: float | None  # Of the entities that score at least `CONFIDENT`.
    confident_recall: float | None

    def summary(self) -> str:
        if self.calibration_error is None:
            return "No entities were found."
        line = f"Scores are {self.calibration_error:.1f} points from the precision, on average."
        if self.confident_precision is None:
            return f"{line} None reaches {CONFIDENT}."
        rates = f"{self.confident_precision:.1f} and recall {self.confident_recall or 0:.1f}"
        return f"{line} At a threshold of {CONFIDENT}, precision is {rates}."


def calibration(gold: Sequence[Document], predicted: Sequence[Document]) -> Calibration:
    outcomes = [
        (1.0 if entity.score is None else entity.score, entity in wanted)
        for wanted, guess in zip((set(d.entities) for d in gold), predicted, strict=True)
        for entity in guess.entities
    ]
    gaps: dict[int, float] = defaultdict(float)
    for score, is_right in outcomes:
        gaps[min(int(score * _BINS), _BINS - 1)] += score - is_right
    confident = [is_right for score, is_right in outcomes if score >= CONFIDENT]
    return Calibration(
        _percent(sum(map(abs, gaps.values())), len(outcomes)),
        _percent(sum(confident), len(confident)),
        _percent(sum(confident), sum(len(document.entities) for document in gold)),
    )


def _percent(part: float, whole: int) -> float | None:
    return 100 * part / whole if whole else None
