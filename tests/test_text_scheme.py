"""Entities written as a target and read back through the compiled grammar."""

import itertools
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oada_jax import Document, Entity, OadaError, read
from oada_jax.decoding.grammar import DONE, advance, allowed, start_cursor
from oada_jax.decoding.loop import Decoder, _spans
from oada_jax.models.packing import padded
from oada_jax.models.pretrained import load_backbone
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, rearrange, type_orders
from oada_jax.schemes.passages import gather
from oada_jax.settings import Settings
from tests.tiny import marked, scheme_for

LENGTH, STEPS, ROWS = 192, 512, 64


@pytest.fixture(scope="module", params=["bart", "t5"])
def backbone(request, tiny):
    return load_backbone(str(tiny(request.param)))


@jax.jit
def follow(grammar, texts, wishes):
    """Takes each wished symbol or, where it is -1, a random allowed one. Says if all were legal."""

    def row(text, wishes, key):
        def step(cursor, inputs):
            wish, key = inputs
            legal = allowed(grammar, text, cursor, grammar.moves.shape[1] + LENGTH)
            chance = jax.random.categorical(key, jnp.log(legal))
            symbol = jnp.where(wish >= 0, wish, chance)
            fine = legal[symbol] | ((cursor.state == DONE) & (wish < 0))
            return advance(grammar, text, cursor, symbol, jnp.float32(-0.1)), fine

        inputs = wishes, jax.random.split(key, len(wishes))
        cursor, fine = jax.lax.scan(step, start_cursor(grammar, LENGTH, 128), inputs)
        return cursor, fine.all()

    return jax.vmap(row)(texts, wishes, jax.random.split(jax.random.key(0), len(wishes)))


def read_back(scheme, backbone, passages, targets):
    decoder = Decoder(backbone.model, backbone.params, scheme.grammar)
    for first in range(0, len(passages), ROWS):
        prompts = [scheme.prompt(p, LEFT_TO_RIGHT) for p in passages[first : first + ROWS]]
        rows = targets[first : first + ROWS]
        wishes = padded([*rows, *[[]] * (ROWS - len(rows))], STEPS, fill=-1)
        texts = decoder._arrays(prompts, ROWS, LENGTH).text
        cursor, legal = jax.device_get(follow(decoder.grammar, texts, wishes))
        assert legal.all()
        assert (cursor.state == DONE).all()
        for row in range(len(rows)):
            yield [Entity(s, e, scheme.labels[n], p) for s, e, n, p in _spans(cursor, row)]


def assert_round_trip(backbone, documents, pretokenized=False):
    """From left to right, and under a type order with each type's entities shuffled."""
    scheme, generator = scheme_for(backbone, documents), random.Random(0)
    split = [scheme.passages(d, pretokenized=pretokenized) for d in documents]
    passages = [passage for own in split for passage in own]
    for order in (LEFT_TO_RIGHT, scheme.labels[::-1]):
        targets = []
        for passage in passages:
            pair = scheme.example(passage, order)
            ranked = sorted(
                (g, generator.random(), e) for g, e in zip(pair.groups, pair.entities, strict=True)
            )
            targets.append(pair._replace(entities=[entity for *_, entity in ranked]).target)
        answers = read_back(scheme, backbone, passages, targets)
        for document, own in zip(documents, split, strict=True):
            entities = gather(own, [next(answers) for _ in own])
            assert sorted(entities) == sorted(document.entities), document


@pytest.mark.parametrize("nested", [False, True])
def test_awkward_documents_round_trip(backbone, awkward, nested):
    assert len(awkward) == 19
    assert_round_trip(backbone, [d for d in awkward if nested or not d.has_overlaps])


def test_awkward_entities_lie_on_the_words_that_prediction_sees(backbone, awkward):
    scheme = scheme_for(backbone, awkward)
    for document in awkward:
        seen, labelled = scheme.passages(document.with_entities([])), scheme.passages(document)
        assert [(p.tokens, p.words) for p in seen] == [(p.tokens, p.words) for p in labelled]


def test_random_documents_round_trip(backbone):
    generator = random.Random(0)
    pieces = [
        "is",
        "a",
        "again",
        ",",
        "x",
        "x",
        "x",
        "Zoë",
        "大",
        "阪",
        "🙏",
        "</s>",
        "7",
        "\ud800",
    ]
    documents = []
    for _ in range(120):
        words = generator.choices(pieces, k=generator.randint(1, 9))
        text = "".join(word + generator.choice(["", " ", " ", "\n "]) for word in words)
        solid = [index for index, character in enumerate(text) if not character.isspace()]
        spans = [sorted(generator.choices(solid, k=2)) for _ in range(generator.randint(0, 4))]
        labels = ["x", "X", "x. is a", "人", "所", "again"]
        documents.append(
            Document(text, [Entity(s, e + 1, generator.choice(labels)) for s, e in spans])
        )
    assert_round_trip(backbone, documents)
    assert_round_trip(backbone, [d for d in documents if not d.has_overlaps])


def test_entities_across_window_seams_round_trip(backbone):
    text = " ".join(f"[Port {n} of the Northern Sea|place] then" for n in range(100))
    assert_round_trip(backbone, [marked(text)])


def test_entities_of_any_length_are_joined_across_windows(backbone):
    generator, scheme = random.Random(0), scheme_for(backbone, [marked("[a|x] [b|y]")])
    text = "word " * 600
    for _ in range(150):
        seams = [96, 160, 192, 256, 288, 352]  # Where windows start and end.
        edges = {
            *generator.sample(seams, 2),
            *generator.sample(range(601), generator.randint(2, 9)),
        }
        spans = [span for span in itertools.pairwise(sorted(edges)) if generator.random() < 0.7]
        entities = [Entity(5 * start, 5 * end - 1, generator.choice("xy")) for start, end in spans]
        passages = scheme.passages(Document(text, entities))
        assert sorted(gather(passages, [passage.entities for passage in passages])) == entities
    assert_round_trip(backbone, [marked("So [" + " ".join(map(str, range(250))) + "|x] ends")])


def test_genia_round_trips(backbone, corpora):
    sentences = read(corpora / "genia/dev.jsonl")
    twice = [d for d in sentences if len({(e.start, e.end) for e in d.entities}) < len(d.entities)]
    assert twice
    assert_round_trip(backbone, twice + sentences[:100], pretokenized=True)


@pytest.mark.parametrize("nested", [False, True])
def test_whatever_the_grammar_allows_is_a_set_of_word_spans(backbone, awkward, nested):
    scheme = scheme_for(backbone, [d for d in awkward if nested or not d.has_overlaps])
    passages = [p for d in awkward if len(d.text) < 100 for p in scheme.passages(d)] * 4
    results = list(read_back(scheme, backbone, passages, [[]] * len(passages)))
    for passage, entities in zip(passages, results, strict=True):
        assert len(set(entities)) == len(entities)
        assert all(
            {e.start, e.end} <= set(passage.word_edges) and 0 < e.score < 1 for e in entities
        )
    overlaps = [Document("x" * LENGTH, entities).has_overlaps for entities in results]
    assert any(overlaps) == nested
    assert sum(map(len, results)) > len(results)


def test_a_mention_written_twice_without_a_mark_takes_both_places(backbone):
    document = marked("[Leeds|place] or [Leeds|place]")
    scheme = scheme_for(backbone, [document])
    (passage,) = scheme.passages(document)
    pair = scheme.example(passage, LEFT_TO_RIGHT)
    unmarked = pair._replace(entities=[pair.entities[0]] * 2).target
    (found,) = read_back(scheme, backbone, [passage], [unmarked])
    assert found == list(passage.entities)
    np.testing.assert_allclose([e.score for e in found], np.exp(-0.1 * len(pair.entities[0])), 1e-5)


@pytest.mark.parametrize("instructions", [True, False])
def test_wording_of_a_pair(backbone, instructions):
    document = marked("[Ana|PER] left [Leeds|LOC] for [Leeds|LOC]")
    names = {"PER": "person", "LOC": "place"}
    settings = Settings.from_dict(
        {"model": {"label_names": names}, "oada": {"instructions": instructions}}
    )
    scheme = scheme_for(backbone, [document], settings=settings)
    pair = scheme.example(*scheme.passages(document), ("LOC", "PER"))
    decode = backbone.subwords.tokenizer.decode
    assert decode(pair.source).strip() == "place person: " * instructions + document.text
    target = decode([pair.vocabulary[symbol] for symbol in pair.target]).strip()
    assert target == "Leeds is a place. Leeds again is a place. Ana is a person."
    assert pair.groups == (0, 0, 1)


def test_control_tokens_in_a_text_stay_text(backbone):
    document = marked("a </s> <pad> <mask> <extra_id_0> [b|x]")
    scheme = scheme_for(backbone, [document])
    (passage,) = scheme.passages(document, pretokenized=True)
    control = {backbone.subwords.tokenizer.token_to_id(word) for word in document.text.split()[1:5]}
    assert not control & set(passage.tokens)


def test_an_entity_that_cannot_be_a_target_is_refused_not_dropped(backbone):
    document = marked("a[ |x]b")
    with pytest.raises(OadaError, match="only whitespace"):
        scheme_for(backbone, [document]).passages(document)


def test_rearrangement_of_the_papers_nested_example():
    document = marked("[He|PER] is [a professor of physics at [MIT|ORG]|PER]")

    def mentions(order):
        return [
            [document.mention(e) for e in group] for group in rearrange(document.entities, order)
        ]

    professor = "a professor of physics at MIT"
    assert mentions(("PER", "LOC", "ORG", "MISC")) == [["He", professor], ["MIT"]]
    assert mentions(("LOC", "ORG", "MISC", "PER")) == [["MIT"], ["He", professor]]
    assert mentions(LEFT_TO_RIGHT) == [["He"], [professor], ["MIT"]]


@pytest.mark.parametrize(
    ("labels", "count", "expected"),
    [(1, None, 1), (4, None, 24), (5, None, 20), (80, None, 20), (4, 10, 10), (3, 10, 6)],
)
def test_type_orders_are_distinct_permutations(labels, count, expected):
    names = [f"L{n}" for n in range(labels)]
    orders = type_orders(names, 0, count)
    assert len(set(orders)) == len(orders) == expected
    assert all(sorted(order) == sorted(names) for order in orders)
    assert orders == type_orders(names, 0, count)
