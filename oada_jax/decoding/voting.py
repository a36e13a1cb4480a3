"""Voting among several taggings of one text: on spans, or on each word's tag."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from oada_jax.data.words import Span, split_words
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError


def vote(taggings: Sequence[Document], *, by: str = "span") -> Document:
    """One tagging from several of the same text, which may come from taggers of any kind."""
    if len({tagging.text for tagging in taggings}) != 1:
        raise OadaError("A vote needs one or more taggings, all of the same text.")
    if by not in ("span", "word"):
        raise OadaError(f"A vote is by 'span' or by 'word', not {by!r}.")
    ballots = [tagging.entities for tagging in taggings]
    if by == "span":
        return taggings[0].with_entities(majority(ballots))
    if any(tagging.has_overlaps for tagging in taggings):
        raise OadaError("Overlapping entities give a word several tags. Vote by span instead.")
    words = split_words(taggings[0].with_entities(e for ballot in ballots for e in ballot))
    return taggings[0].with_entities(plurality_by_word(words, ballots))


def majority(ballots: Sequence[Iterable[Entity]]) -> list[Entity]:
    """The entities on more than half of the ballots, scored by their mean over all ballots.

    Any two winners share a ballot, so flat ballots elect flat entities.
    """
    scores: dict[Entity, list[float]] = defaultdict(list)
    for ballot in ballots:
        for entity in set(ballot):
            scores[entity].append(_score(entity))
    return [
        replace(entity, score=sum(votes) / len(ballots))
        for entity, votes in scores.items()
        if 2 * len(votes) > len(ballots)
    ]


def plurality_by_word(words: Sequence[Span], ballots: Sequence[Iterable[Entity]]) -> list[Entity]:
    """Each word takes the label that most ballots give it, or none if more leave it out.

    Tied labels go by their scores. A word continues an entity of its label unless most of its
    voters begin one there, so the tags always spell whole entities.
    """
    votes: dict[int, dict[str, list[Entity]]] = defaultdict(lambda: defaultdict(list))
    for entity in (entity for ballot in ballots for entity in ballot):
        for word in range(bisect_left(words, (entity.start,)), bisect_left(words, (entity.end,))):
            votes[word][entity.label].append(entity)

    runs: list[tuple[str, dict[int, float]]] = []  # A label, and its words' scores.
    for word, labels in sorted(votes.items()):
        label = max(sorted(labels), key=lambda x: (len(labels[x]), sum(map(_score, labels[x]))))
        voters = labels[label]
        if len(voters) >= len(ballots) - sum(map(len, labels.values())):
            continuing = sum(voter.start <= words[word - 1][0] for voter in voters)
            is_next = runs and runs[-1][0] == label and word - 1 in runs[-1][1]
            if not is_next or 2 * continuing < len(voters):
                runs.append((label, {}))
            runs[-1][1][word] = sum(map(_score, voters)) / len(ballots)
    return [
        Entity(words[min(scores)][0], words[max(scores)][1], label, fmean(scores.values()))
        for label, scores in runs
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


def at_least(threshold: float, tagged: Document) -> Document:
    return tagged.with_entities(e for e in tagged.entities if _score(e) >= threshold)


def _score(entity: Entity) -> float:
    return 1.0 if entity.score is None else entity.score
