from collections import Counter

import numpy as np
import pytest

from oada_jax import Document, Entity, OadaError, vote
from oada_jax.data.tokens import from_tags
from oada_jax.decoding.voting import majority, without_overlaps
from tests.tiny import marked


@pytest.mark.parametrize(
    ("ballots", "by_word", "by_span"),
    [
        (["[a b|x] c", "[a b c|x]", "a [b|x] c"], "[a b|x] c", "a b c"),
        (["[a|x] [b|x]", "[a|x] [b|x]", "[a b|x]"], "[a|x] [b|x]", "[a|x] [b|x]"),
        (["[a b|x]", "a [b|y]", "a [b|x]", "a b"], "a [b|x]", "a b"),  # Its I has no B.
        (["[a|x] b", "a b"], "[a|x] b", "a b"),  # A label wins a tie with O.
        (["[ab|x]", "a[b|x]", "[ab|x]"], "[ab|x]", "[ab|x]"),
    ],
)
def test_votes(ballots, by_word, by_span):
    taggings = list(map(marked, ballots))
    assert (vote(taggings, by="word"), vote(taggings)) == (marked(by_word), marked(by_span))


def test_each_word_gets_a_commonest_label_and_unanimity_changes_nothing():
    random, words = np.random.default_rng(0), list("abcdefg")
    for _ in range(200):
        rows = random.choice(["O", "B-x", "I-x", "B-y", "I-y"], (random.integers(1, 6), 7)).tolist()
        taggings = [from_tags(words, row) for row in rows]
        assert vote(taggings[:1] * 3, by="word") == taggings[0]
        elected = vote(taggings, by="word")
        assert elected == vote(taggings[::-1], by="word") and not elected.has_overlaps
        for at, column in enumerate(zip(*rows, strict=True)):
            counts = Counter(tag[2:] for tag in column)
            label = next((e.label for e in elected.entities if e.start <= 2 * at < e.end), "")
            assert counts[label] == max(counts.values())


def test_tied_labels_go_by_their_scores():
    taggings = [
        Document("a", [Entity(0, 1, label, score)]) for label, score in (("x", 0.6), ("y", 0.9))
    ]
    (winner,) = vote(taggings, by="word").entities
    assert (winner.label, winner.score) == ("y", 0.45)


def test_nested_entities_vote_by_span_alone():
    nested, flat = marked("[Bank of [Spain|place]|firm]"), marked("[Bank of Spain|firm]")
    assert vote([nested, flat, nested]) == nested
    with pytest.raises(OadaError, match="by span"):
        vote([nested, flat], by="word")
    with pytest.raises(OadaError, match="same text"):
        vote([nested, marked("Spain")])


def test_a_majority_is_more_than_half():
    often, half = Entity(0, 1, "a", 0.8), Entity(2, 3, "a", 0.9)
    (winner,) = majority([[often, half], [often, half, half], [often], []])
    assert winner == often
    assert winner.score == pytest.approx(0.6)


def test_of_overlapping_entities_the_higher_score_stays():
    entities = [
        Entity(0, 4, "a", 0.3),
        Entity(2, 6, "a", 0.9),
        Entity(5, 7, "b", 0.5),
        Entity(6, 8, "a", 0.1),
    ]
    assert without_overlaps(entities) == [entities[1], entities[3]]
