"""From words' tag logits to entities whose scores are probabilities of being right.

Tag 0 is outside. Label n has the tags 2n + 1 and 2n + 2, as in IOB1: the first is only for a word
that begins an entity straight after another of that label.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from jaxtyping import Float

from oada_jax.decoding.viterbi import Run, best_runs
from oada_jax.document import Entity

type TagLogits = Float[np.ndarray, "words tags"]

_RECALL_BIAS, _SWITCH_COST = 0.5, 2.5
# Fine-tuning on few examples leaves logits about this many times too large.
_EDGE_TEMPERATURE, _LABEL_TEMPERATURE = 3.0, 1.75
# Platt scaling of the product of those chances, which go together more than it assumes.
_SHARPNESS, _CAUTION = 1.5, 1.35
# Only an entity's weakest words and edges count, or its length alone would sink its score.
_MOST_CLAIMS = 6


@dataclass(frozen=True)
class Candidate:
    start: int  # In words.
    end: int
    edges: float  # The probability that an entity starts and ends just there.
    logits: Float[np.ndarray, "labels"]

    @property
    def label(self) -> int:
        return int(self.logits.argmax())

    @property
    def margin(self) -> float:
        """Of its label over the next best."""
        second, first = np.sort([-np.inf, *self.logits])[-2:]
        return first - second

    @property
    def score(self) -> float:
        odds = np.exp((self.logits - self.logits.max()) / _LABEL_TEMPERATURE)
        chance = self.edges / float(odds.sum())
        right, wrong = chance**_SHARPNESS, (1 - chance) ** _SHARPNESS
        return right / (right + _CAUTION * wrong)

    def through(self, other: "Candidate") -> "Candidate":
        logits = (self.logits + other.logits) / 2
        return Candidate(self.start, other.end, self.edges * other.edges, logits)


def candidates(sentences: Sequence[TagLogits], touching: Collection[int]) -> list[list[Candidate]]:
    """Only the labels in `touching` may have two entities side by side."""
    may_touch = np.isin(np.arange(sentences[0].shape[1] // 2), list(touching))
    breaks = [np.where(may_touch, x[:, 1::2] - x[:, 2::2], -np.inf) for x in sentences]
    log_odds = [
        x[:, 2::2] + np.logaddexp(0, own) - x[:, :1]
        for x, own in zip(sentences, breaks, strict=True)
    ]
    runs = best_runs([own + _RECALL_BIAS for own in log_odds], _SWITCH_COST)
    return [list(_scored(*own)) for own in zip(runs, log_odds, breaks, strict=True)]


def joined[Found: (Candidate, Entity)](
    found: Sequence[Found], touching: Collection[object], join: Callable[[Found, Found], Found]
) -> list[Found]:
    """Makes one of neighbours that share a label, unless it may touch itself."""
    kept: list[Found] = []
    for one in found:
        continues = kept and (kept[-1].end, kept[-1].label) == (one.start, one.label)
        kept.append(join(kept.pop(), one) if continues and one.label not in touching else one)
    return kept


def _scored(
    runs: Sequence[Run],
    log_odds: Float[np.ndarray, "words labels"],
    breaks: Float[np.ndarray, "words labels"],
) -> Iterator[Candidate]:
    if not runs:
        return
    inside = np.logaddexp.reduce(log_odds.astype(float), axis=1)
    shares = np.exp(log_odds - np.logaddexp(0, inside)[:, None]).clip(1e-12, 1 - 1e-12)
    absent = np.log1p(-shares) - np.log(shares)  # The log-odds of a word's lacking each label.
    for first, stop, label in runs:
        cuts = first + 1 + np.flatnonzero(breaks[first + 1 : stop, label] > 0)
        for start, end in pairwise([first, *cuts.tolist(), stop]):
            sides = [
                max(absent[neighbour, label], breaks[edge, label])
                for neighbour, edge in ((start - 1, start), (end, end))
                if 0 <= neighbour < len(inside)
            ]
            claims = np.sort([*inside[start:end], *sides])[:_MOST_CLAIMS] / _EDGE_TEMPERATURE
            edges = float(np.exp(-np.logaddexp(0, -claims).sum()))
            yield Candidate(start, end, edges, log_odds[start:end].mean(axis=0))
