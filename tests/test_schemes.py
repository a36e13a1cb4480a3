"""The `pointer`, `unilm` and `slots` schemes: against oracles, and as taggers that memorise."""

import itertools
from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
import transformers as hf

from oada_jax import Document, Entity, OadaError, Tagger
from oada_jax.models.dropout import NO_DROPOUT
from oada_jax.models.params import merge
from oada_jax.models.slots import _fillings, new_slot_head, pointing_nearby
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.recipes.single import fit
from oada_jax.recipes.task import make_task
from oada_jax.schemes.registry import load_for_scheme
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import ModelSettings, Settings
from oada_jax.training.criterion import Turn
from oada_jax.training.slots import EMPTY
from tests.tiny import UNPERTURBED, marked, torch_model

BACKBONES = {"pointer": "bart", "unilm": "roberta", "slots": "roberta"}
LESSONS = [
    marked(text)
    for text in (
        "From [Leeds|place] to York to [Leeds|place]",
        "The [Bank of [Spain|place]|place] hired [Zoë|person]",
        "Nothing to report.",
    )
]
ORDER, TAU = ("person", "place"), 0.3


class Case:
    def __init__(self, tiny, name):
        self.folder = tiny(BACKBONES[name])
        settings = ModelSettings(backbone=str(self.folder), scheme=name, dtype="float32")
        kind, (self.model, params, subwords) = load_for_scheme(settings)
        self.scheme = kind(make_task(LESSONS, Settings()), subwords, self.model.architecture)
        random = np.random.default_rng(0)
        head = jax.tree.map(
            lambda x: x + 0.3 * random.standard_normal(x.shape, np.float32), self.scheme.new_head(0)
        )
        self.params = merge(params, head)

    def examples(self, order):
        return [self.scheme.example(*self.scheme.passages(lesson), order) for lesson in LESSONS]

    def loss(self, examples):
        criterion = self.scheme.criterion(self.model, Settings()).fitting([examples * 2])
        own = dict(self.params)
        turn = Turn({"vocabulary": own.pop("vocabulary")}, TAU, 1.0, NO_DROPOUT)
        step = jax.jit(criterion.metrics_and_gradient)
        metrics, gradient = step(own, criterion.batch(examples), turn)
        return metrics["loss"].item(), gradient


def equation_2(pairs, nll):
    """The annealed loss, over every ordering within groups."""
    total = 0
    for pair in pairs:
        scores = [
            nll(pair._replace(entities=[pair.entities[at] for at in ordering]))
            for ordering in itertools.permutations(range(len(pair.groups)))
            if tuple(pair.groups[at] for at in ordering) == pair.groups
        ]
        total += (1 - TAU) * scores[0] + TAU * min(scores)
    return total


def pointing_nll(case, matrix, read):
    """`read` gives the source's states, and the next token's state and logits."""
    shape = case.model.architecture

    def nll(pair):
        tokens = [choice % shape.vocabulary_size for choice in pair.vocabulary]
        places = torch.tensor([choice // shape.vocabulary_size - 1 for choice in pair.vocabulary])
        written, total = [shape.decoder_start_token], 0
        for symbol in pair.target:
            states, state, logits = read(pair.source, written)
            matches = (states @ matrix.T @ state / len(matrix) ** 0.5)[places] * (places >= 0)
            total -= (logits[tokens] + matches).log_softmax(0)[symbol]
            written = [*written, tokens[symbol]]
        return total

    return nll


def test_the_pointer_loss_equals_a_brute_force_in_pytorch(tiny):
    case = Case(tiny, "pointer")
    reference = torch_model(case.folder)
    matrix = torch.tensor(case.params["pointer"]["matrix"], requires_grad=True)

    def read(source, written):
        inputs = {"input_ids": torch.tensor([source]), "decoder_input_ids": torch.tensor([written])}
        out = reference(**inputs, output_hidden_states=True)
        state = out.decoder_hidden_states[-1][0, -1]
        return out.encoder_last_hidden_state[0], state, out.logits[0, -1]

    pairs = case.examples(ORDER)
    first, second = pairs[0].entities
    assert first != second and len(first) == len(second)  # A repeated mention needs no mark.
    (expected := equation_2(pairs, pointing_nll(case, matrix, read))).backward()
    loss, gradient = case.loss(pairs)
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    np.testing.assert_allclose(gradient["pointer"]["matrix"], matrix.grad, atol=1e-3)


def test_the_unilm_loss_equals_pytorch_filling_one_mask_at_a_time(tiny):
    case = Case(tiny, "unilm")
    reference = hf.AutoModelForMaskedLM.from_pretrained(case.folder, attn_implementation="eager")
    segment = torch.tensor(case.params["target"]["segment"], requires_grad=True)
    word_states = []
    reference.lm_head.layer_norm.register_forward_hook(lambda *call: word_states.append(call[2]))

    def read(source, written):
        tokens = torch.tensor([*source, *written, case.model.architecture.mask_token])
        at = torch.arange(len(tokens))
        visible = (at < len(source)) | (at <= at[:, None])
        vectors = reference.get_input_embeddings()(tokens) + (at >= len(source))[:, None] * segment
        mask = torch.where(visible, 0.0, -1e9)[None, None]
        out = reference(inputs_embeds=vectors[None], attention_mask=mask, output_hidden_states=True)
        return out.hidden_states[-1][0], word_states.pop()[0, -1], out.logits[0, -1]

    pairs, matrix = case.examples(ORDER), torch.tensor(case.params["pointer"]["matrix"])
    (expected := equation_2(pairs, pointing_nll(case, matrix, read))).backward()
    loss, gradient = case.loss(pairs)
    assert loss == pytest.approx(expected.item(), rel=1e-4)
    np.testing.assert_allclose(gradient["target"]["segment"], segment.grad, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    ("touching", "expected"), [((), [(0, 2, 0.5)]), (("person",), [(0, 1, 0.9), (1, 2, 0.5)])]
)
def test_unilm_joins_a_name_unless_such_entities_have_touched(
    tiny, monkeypatch, touching, expected
):
    written = [Entity(1, 2, "person", 0.5), Entity(2, 3, "place", 1), Entity(0, 1, "person", 0.9)]
    monkeypatch.setattr(TextScheme, "find", lambda *_: [(0, written)])
    scheme = Case(tiny, "unilm").scheme
    scheme.task = replace(scheme.task, touching=touching)
    ((_, found),) = scheme.find(None, {}, [], None)
    assert [(e.start, e.end, e.score) for e in found] == [*expected, (2, 3, 1)]


def test_a_run_of_entity_words_fills_only_its_first_prompt_and_to_its_end():
    head = jax.tree.map(np.zeros_like, new_slot_head(1, labels=2, seed=0))["slots"]
    head["inside"]["matrix"] += 8
    words = np.float32([1, 1, -1, 1, 1, 1, 1])[:, None]  # The last is the spare prompt's.
    found = _fillings(head, words, 0 * words, np.arange(7) < 6)
    assert np.flatnonzero(found.filled > 0).tolist() == [0, 3]
    for first, last in ((0, 1), (3, 5)):
        assert np.exp(found.last(first, first, last)) > 0.99


@pytest.mark.parametrize("words_back, expected", [(0, [0, 1, 2, 3]), (1, [0, 0, 2, 3])])
def test_prompts_that_all_prefer_one_word_are_held_near_their_own(words_back, expected):
    weights = jax.tree.map(np.zeros_like, new_slot_head(1, labels=2, seed=0))
    weights["slots"]["first"]["matrix"] += 20
    words, is_word = np.float32([1, 0, 0, 0, 0])[:, None], np.arange(5) < 4

    def firsts(own):
        return _fillings(own["slots"], words, words, is_word).first.argmax(axis=1).tolist()[:4]

    assert firsts(weights) == [0, 0, 0, 0]
    assert firsts(pointing_nearby(weights, words_back)) == expected


def test_slots_are_retyped_by_the_backbone_as_spans_are(tiny, tmp_path):
    def trained(scheme):
        model = {"backbone": str(tiny("roberta")), "scheme": scheme, "dtype": "float32"}
        return fit(LESSONS, Settings.from_dict({"model": model, "train": {"steps": 1}}))[0]

    slots, spans = trained("slots"), trained("spans")
    centres = (own.params["retyper"]["title"]["centre"] for own in (slots, spans))
    np.testing.assert_allclose(*centres, atol=1e-4)
    for bias, label in (([50, 0], "person"), ([0, 50], "place")):
        slots.params["retyper"]["title"]["bias"] = np.float32(bias)
        slots.save(tmp_path / label)
        found = Tagger.load(tmp_path / label).predict(LESSONS[0].text, end_penalty=100)
        assert {entity.label for entity in found.entities} == {label}


def test_a_prompts_spans_and_types_are_a_distribution():
    random = np.random.default_rng(0)
    head = jax.tree.map(lambda x: 20 * x, new_slot_head(8, labels=3, seed=0))["slots"]
    found = _fillings(head, *random.standard_normal((2, 6, 8), np.float32), np.arange(6) < 4)
    firsts, lasts = np.triu_indices(4)
    for prompt in range(5):
        spans = found.first[prompt, firsts] + found.last(prompt, firsts, lasts)
        every = spans[:, None] + found.types(prompt, firsts, lasts)
        assert np.exp(every).sum() == pytest.approx(1, abs=1e-5)


def test_the_slots_loss_is_the_best_of_every_assignment(tiny):
    case = Case(tiny, "slots")
    network = case.model.with_params(case.params)

    @jax.jit
    def read(tokens, lengths):
        return network.fillings(network.encode(tokens, lengths)[None], tokens, 12)

    def brute_force(example):
        tokens = np.pad(example.source, (0, 64 - len(example.source)))[None]
        found = jax.tree.map(lambda x: x[0], read(tokens, np.array([len(example.source)])))
        prompts = range(len(example.target))
        held = [at for at in prompts if example.target[at] != EMPTY]
        empty = np.logaddexp(0, found.filled[: len(prompts)])

        def cost(prompt, entity):
            span = prompt, np.array(example.firsts[entity]), np.array(example.lasts[entity])
            log_prob = found.first[span[:2]] + found.last(*span)
            log_prob += found.types(*span)[example.target[entity]]
            return float(np.logaddexp(0, -found.filled[prompt]) - log_prob - empty[prompt])

        costs = {pair: cost(*pair) for pair in itertools.product(prompts, held)}
        totals = {
            chosen: empty.sum() + sum(costs[pair] for pair in zip(chosen, held, strict=True))
            for chosen in itertools.permutations(prompts, len(held))
            if all(
                example.groups[p] == example.groups[e] for p, e in zip(chosen, held, strict=True)
            )
        }
        weight = TAU if example.ordered else 1
        return (1 - weight) * totals[tuple(held)] + weight * min(totals.values())

    examples = case.examples(ORDER) + case.examples(LEFT_TO_RIGHT)
    assert [label for label in examples[1].target if label != EMPTY] == [0, 1, 1]
    assert case.loss(examples)[0] == pytest.approx(sum(map(brute_force, examples)), rel=1e-4)


@pytest.fixture(scope="module", params=BACKBONES)
def tagger(tiny, request):
    model = {"backbone": str(tiny(BACKBONES[request.param])), "dropout": 0.0, "dtype": "float32"}
    settings = {
        "model": {**model, "scheme": request.param},
        "train": {"steps": 500, "learning_rate": 0.01, "rank": 0},
        "oada": {"xe": False},
        "predict": {"end_penalty": 0.0},
        **UNPERTURBED,
    }
    return fit(LESSONS, Settings.from_dict(settings))[0]


def test_it_returns_what_it_memorised_after_saving_and_under_an_order(tagger, tmp_path):
    tagger.save(tmp_path / "model")
    loaded = Tagger.load(tmp_path / "model", dtype="float32")
    for options in ({}, {"order": "place, person"}):
        predictions = loaded.predict([lesson.text for lesson in LESSONS], **options)
        assert predictions == LESSONS
        assert all(0 < e.score <= 1 for document in predictions for e in document.entities)
    with pytest.raises(OadaError, match="cannot be exported"):
        loaded.export(tmp_path / "exported")


def test_any_text_can_be_learned_from_and_tagged(tagger, awkward):
    documents = [*awkward, Document("From Leeds to York. " * 100)]
    predictions = tagger.predict(documents, end_penalty=100)
    assert [(p.text, p.fields) for p in predictions] == [(d.text, d.fields) for d in documents]
    assert predictions[-1].entities[-1].end > 1500

    old = tagger.scheme
    scheme = type(old)(make_task(awkward, Settings()), old.subwords, old.architecture)
    for passage in (passage for document in awkward for passage in scheme.passages(document)):
        example = scheme.example(passage, scheme.labels)
        slots = scheme.name == "slots"
        held = [x for x in example.target if x != EMPTY] if slots else example.entities
        assert len(held) == len(passage.entities)
