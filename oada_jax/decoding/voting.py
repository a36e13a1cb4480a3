"""Majority voting over several taggings of one text (the paper's Appendix F)."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from oada_jax.document import Entity


def majority(ballots: Sequence[Iterable[Entity]]) -> list[Entity]:
    """The entities on more than half of the ballots, scored by their mean over all ballots.

    Any two winners share a ballot, so flat ballots elect flat entities.
    """
    scores: dict[Entity, list[float]] = defaultdict(list)
    for ballot in ballots:
        for entity in set(ballot):
            scores[entity].append(1.0 if entity.score is None else entity.score)
    return [
        replace(entity, score=sum(votes) / len(ballots))
        for entity, votes in scores.items()
        if 2 * len(votes) > len(ballots)
    ]


def without_overlaps(entities: Iterable[Entity]) -> list[Entity]:
    """Where neighbouring windows disagree about a span, keeps the one with the higher score."""
    kept: list[Entity] = []
    for entity in sorted(entities):
        if not kept or kept[-1].end <= entity.start:
            kept.append(entity)
        elif (entity.score or 0) > (kept[-1].score or 0):
            kept[-1] = entity
    return kept
