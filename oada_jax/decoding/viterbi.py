"""The best runs of labelled words, from each word's log-odds of each label against none."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

type Run = tuple[int, int, int]  # Its first word, the word after its last, and its label's number.


def best_runs(
    sentences: Sequence[Float[np.ndarray, "words labels"]], switch_cost: float
) -> list[list[Run]]:
    """Maximises the sum of the chosen log-odds, less a cost wherever one label touches another.

    >>> best_runs([np.array([[3.0, 0], [2, 3], [-1, -1], [0, 1]])], switch_cost=2)
    [[(0, 2, 0), (3, 4, 1)]]
    """
    longest, labels = max(map(len, sentences)), sentences[0].shape[1]
    # Column 0 is no label, which is all that a sentence can have past its end.
    gains = np.full((longest, len(sentences), 1 + labels), -np.inf, np.float32)
    gains[..., 0] = 0
    for row, log_odds in enumerate(sentences):
        gains[: len(log_odds), row, 1:] = log_odds

    states, best = np.arange(1 + labels), gains[0]
    costs, came_from = switch_cost * (states > 0), []
    for gain in gains[1:]:
        leader, leading = 1 + best[:, 1:].argmax(axis=1)[:, None], best[:, 1:].max(axis=1)[:, None]
        switching = leading - costs
        other, entering = (switching > best[:, :1]) * leader, np.maximum(switching, best[:, :1])
        came_from.append(np.where(best >= entering, states, other))
        best = np.maximum(best, entering) + gain

    path = [best.argmax(axis=1)]
    for earlier in reversed(came_from):
        path.append(earlier[np.arange(len(sentences)), path[-1]])
    return [_runs(own) for own in np.transpose(path[::-1]).tolist()]


def _runs(states: list[int]) -> list[Run]:
    runs, start = [], 0
    for end, state in enumerate([*states[1:], 0], start=1):
        if state != states[start]:
            runs += [(start, end, states[start] - 1)] * (states[start] > 0)
            start = end
    return runs
