"""How far a score could move on another sample of the same size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oada_jax.document import Document
from oada_jax.evaluation.scores import Scores, score

RESAMPLES = 1000


def with_intervals(gold: Sequence[Document], predicted: Sequence[Document]) -> Scores:
    """Scores with 95% percentile intervals for F1, from resampling whole documents."""
    scores = score(gold, predicted)
    column_of = {label: column for column, label in enumerate(scores.per_label)}
    cells = [
        (row, column_of[label], 2 * own.correct, own.predicted + own.gold)
        for row, (truth, guess) in enumerate(zip(gold, predicted, strict=True))
        for label, own in score([truth], [guess]).per_label.items()
    ]
    rows, columns, above, below = np.array(cells, int).reshape(-1, 4).T

    random, f1s = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        draws = np.bincount(random.integers(len(gold), size=len(gold)), minlength=len(gold))[rows]
        sums = np.array([np.bincount(columns, draws * x, len(column_of)) for x in (above, below)])
        hits, sizes = np.column_stack([sums, sums.sum(axis=1)])
        # A resample without the label says nothing about it.
        f1s.append(np.where(sizes > 0, 100 * hits / np.maximum(sizes, 1), np.nan))
    *each, overall = map(tuple, np.nanpercentile(f1s, [2.5, 97.5], axis=0).T.tolist())
    per_label = zip(scores.per_label.items(), each, strict=True)
    return Scores(
        micro=replace(scores.micro, f1_interval=overall),
        per_label={label: replace(own, f1_interval=ends) for (label, own), ends in per_label},
    )
