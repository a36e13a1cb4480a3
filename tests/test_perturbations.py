import numpy as np
import pytest

from oada_jax import Entity
from oada_jax.models.neighbours import nearest_tokens
from oada_jax.models.pretrained import load_backbone
from oada_jax.preprocessing.perturbations import Perturber, Sentence
from oada_jax.settings import PerturbSettings
from tests.tiny import UNPERTURBED

# Every token is distinct, so it says where it came from. Its one neighbour is its negative.
SENTENCES = [
    Sentence(
        (1, 2, 3, 4, 5, 6, 7, 8), (0, 2, 3, 4, 6, 7, 8), (Entity(2, 6, "a"), Entity(4, 6, "b"))
    ),
    Sentence((11, 12, 13), (0, 1, 3), (Entity(0, 1, "a"),)),
    Sentence((21, 22), (0, 2), (Entity(0, 2, "b"),)),
]
NEIGHBOURS = {token: [-token] for token in range(1, 30)}


def words(sentence):
    return [
        sentence.tokens[a:b]
        for a, b in zip(sentence.word_edges, sentence.word_edges[1:], strict=False)
    ]


def mentions(sentence):
    return [(sentence.tokens[e.start : e.end], e.label) for e in sentence.entities]


def perturbed(**chances):
    perturb = Perturber(SENTENCES, NEIGHBOURS, PerturbSettings(**UNPERTURBED["perturb"] | chances))
    random = np.random.default_rng(0)
    return [perturb(sentence, random) for sentence in SENTENCES * 300]


def test_words_and_entities_survive_whole_and_none_is_left_unlabelled():
    known_words = {word for sentence in SENTENCES for word in words(sentence)}
    known = [mention for sentence in SENTENCES for mention in mentions(sentence)]
    results = perturbed(crop=0.5, erase=0.2, join=0.7, swap=0.5)
    for result in results:
        result = Sentence(tuple(map(abs, result.tokens)), result.word_edges, result.entities)
        assert 0 < len(result.tokens) == result.word_edges[-1] <= 8
        assert set(words(result)) <= known_words
        expected = [m for m in known for token in result.tokens if token == m[0][0]]
        assert sorted(mentions(result)) == sorted(expected)
    assert {len(result.entities) for result in results} >= {0, 1, 2, 3}


def test_at_zero_nothing_changes():
    assert perturbed() == SENTENCES * 300


def test_each_perturbation_alone():
    assert {result.tokens for result in perturbed(erase=1)} == {(1, 2, 7, 8), (12, 13), (21, 22)}
    assert {result.tokens for result in perturbed(crop=1)[1::3]} == {(11,), (12, 13), (11, 12, 13)}
    assert (11, 12, 13, 21, 22) in {result.tokens for result in perturbed(join=1)}
    swapped = np.mean([np.array(result.tokens) < 0 for result in perturbed(swap=1)[1::3]], axis=0)
    np.testing.assert_allclose(swapped, [1, 0.3, 0.3], atol=0.07)


@pytest.mark.parametrize("name", ["facebook/bart-base", "google-t5/t5-small"])
def test_neighbours_are_alike_in_meaning_and_shape(name):
    _, params, subwords = load_backbone(name)
    (italy,), (comma,), (spain,) = map(subwords.encode, (" Italy", ",", " Spain"))
    neighbours = nearest_tokens([italy, comma], params["vocabulary"]["embedding"], subwords)
    assert list(neighbours) == [italy]
    assert spain in neighbours[italy]
    assert italy not in neighbours[italy]
    pieces = subwords.pieces()
    assert all(
        pieces[token][0] == " " and pieces[token][1].isupper() for token in neighbours[italy]
    )
