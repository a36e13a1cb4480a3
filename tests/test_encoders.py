"""BERT and RoBERTa against PyTorch; the `tags` scheme; and ensembles."""

import shutil

import jax
import numpy as np
import pytest
import torch
import transformers as hf

from oada_jax import Document, OadaError, Tagger, vote
from oada_jax.data.corpora import find_corpus
from oada_jax.data.words import split_words
from oada_jax.models.dropout import NO_DROPOUT
from oada_jax.models.packing import lengths_of, padded
from oada_jax.models.params import merge
from oada_jax.models.pretrained import fetch, load_backbone
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.recipes.single import fit
from oada_jax.recipes.task import make_task
from oada_jax.schemes.tags import TagScheme
from oada_jax.settings import PredictSettings, Settings
from oada_jax.training.criterion import Turn
from tests.tiny import ENCODERS, UNPERTURBED, assert_gradients_match, marked

DEMO = find_corpus("demo").read("train")
LESSONS = [
    marked(text)
    for text in (
        "[Ana Lee|person] [Eli|person] left [Llanelli|place].",
        "Nothing to report.",
        "To [New York|place] with [Zoë|person]",
    )
]
REAL = "google-bert/bert-base-uncased", "google-bert/bert-base-multilingual-cased"
REAL += "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"


@pytest.mark.parametrize("name", [*ENCODERS, *REAL])
def test_tokens_and_masked_word_logits_match_pytorch(tiny, name):
    folder = fetch(name) if name in REAL else tiny(name)
    model, params, subwords = load_backbone(str(folder), masked_words=True)
    texts = [" Zoë flew from Llanelli to Leeds in 2024", " Hi"]
    sources = [
        model.architecture.framed(t for word in text.split() for t in subwords.encode(f" {word}"))
        for text in texts
    ]
    inputs = hf.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    real = inputs.attention_mask.bool()
    assert inputs.input_ids[real].tolist() == sources[0] + sources[1]

    with torch.no_grad():
        expected = hf.AutoModelForMaskedLM.from_pretrained(folder)(**inputs).logits[real]
    logits = jax.jit(model.apply)({"params": params}, padded(sources, 24), lengths_of(sources))
    np.testing.assert_allclose(logits[: len(expected)], expected, atol=2e-3)


@pytest.mark.parametrize("kind", ENCODERS)
def test_the_loss_its_gradient_and_the_tags_match_an_export_in_pytorch(tiny, tmp_path, kind):
    model, params, subwords = load_backbone(str(tiny(kind)))
    scheme = TagScheme(make_task(LESSONS, Settings()), subwords, model.architecture)
    params = merge(params, jax.tree.map(lambda x: 20 * x, scheme.new_head(seed=0)))
    tagger = Tagger(model, params, scheme, PredictSettings())
    tagger.export(tmp_path)
    reference = hf.AutoModelForTokenClassification.from_pretrained(tmp_path)

    examples = [scheme.example(*scheme.passages(lesson), LEFT_TO_RIGHT) for lesson in LESSONS]
    assert [scheme.tags[tag] for tag in examples[0].target] == (
        ["B-person", "I-person", "B-person", "O", "B-place", "O"]
    )
    criterion = scheme.criterion(model, Settings()).fitting([examples + examples])
    turn = Turn({}, 0.0, 1.0, NO_DROPOUT)
    metrics, gradient = jax.jit(criterion.metrics_and_gradient)(
        params, criterion.batch(examples), turn
    )
    loss = sum(
        torch.nn.functional.cross_entropy(
            reference(torch.tensor([e.source])).logits[0, e.places],
            torch.tensor(e.target),
            reduction="sum",
        )
        for e in examples
    )
    loss.backward()
    assert metrics["loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert_gradients_match(gradient, reference)

    text = "Zoë flew from Llanelli to Leeds with a very large suitcase"
    names = {"folder": tmp_path, "words": text.split()}
    exec((tmp_path / "README.md").read_text().split("```")[1].removeprefix("python"), names)
    found = tagger.predict(text)
    labels = [
        next((e.label for e in found.entities if e.start <= start < e.end), "")
        for start, _ in split_words(found)
    ]
    assert any(labels) and labels == [tag[2:] for tag in names["tags"]]


def trained(tiny, **train):
    model = {"backbone": str(tiny("roberta")), "dropout": 0.0, "dtype": "float32"}
    train = {"steps": 150, "learning_rate": 0.01, **train}
    return fit(LESSONS, Settings.from_dict({"model": model, "train": train, **UNPERTURBED}))[0]


@pytest.fixture(scope="module")
def tagger(tiny):
    return trained(tiny)


def test_it_returns_what_it_memorised_in_batches_of_any_size(tagger, tmp_path):
    lessons = [LESSONS[n] for n in np.random.default_rng(0).integers(0, len(LESSONS), 500)]
    assert tagger.predict(lessons) == lessons
    tagger.save(tmp_path)
    found = Tagger.load(tmp_path).predict(LESSONS[0].text)
    assert found == LESSONS[0]
    assert all(0.5 < entity.score <= 1 for entity in found.entities)


def test_any_text_can_be_tagged(tagger, awkward):
    predictions = tagger.predict(awkward)
    assert [(p.text, p.fields) for p in predictions] == [(d.text, d.fields) for d in awkward]
    assert not any(prediction.has_overlaps for prediction in predictions)


def test_what_tags_cannot_do_is_refused(tiny, tagger):
    with pytest.raises(OadaError, match="only one tag"):
        Tagger.fit([marked("[Bank of [Spain|place]|firm]")], backbone=tiny("bert"), scheme="tags")
    with pytest.raises(OadaError, match="no orders"):
        tagger.predict("Leeds", votes=3)
    with pytest.raises(OadaError, match="works with: text"):
        fit(LESSONS, Settings.from_dict({"model": {"backbone": str(tiny("t5")), "scheme": "tags"}}))


@pytest.mark.parametrize("rank", [0, 4])
def test_an_ensemble_is_its_members_voting_and_is_saved_whole(tiny, tmp_path, rank):
    ensemble = trained(tiny, members=3, steps=12, rank=rank)
    ballots = ensemble.ballots(DEMO)
    assert [own[0] for own in ballots] == trained(tiny, steps=12, rank=rank).predict(DEMO)
    assert len(set(zip(*ballots, strict=True))) == 3

    ensemble.save(tmp_path / "first")
    del ensemble
    folder = shutil.move(tmp_path / "first", tmp_path / "moved")
    loaded = Tagger.load(folder, dtype="float32")
    for by in ("span", "word"):
        assert loaded.predict(DEMO, voting=by) == [vote(own, by=by) for own in ballots]
    assert loaded.predict("") == Document("")
    (folder / "members" / "1.safetensors").unlink()
    with pytest.raises(OadaError, match="missing or damaged"):
        loaded.predict("Leeds")
    with pytest.raises(OadaError, match="of its 3 members"):
        Tagger.load(folder)
