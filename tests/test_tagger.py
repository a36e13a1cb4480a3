"""Training, the decode loop and the model folder, through a tiny model that memorises its data."""

import json
import shutil
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from oada_jax import Document, Entity, OadaError, Tagger
from oada_jax.models.pretrained import load_backbone
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.recipes.single import fit
from oada_jax.settings import PredictSettings, Settings
from tests.tiny import KINDS, UNPERTURBED, marked, scheme_for, torch_model

LESSONS = [
    marked(text)
    for text in (
        "[April|person] ships in [April|date]",
        "From [Leeds|place] to York to [Leeds|place]",
        "The [Bank of [Spain|place]|place] hired [Zoë|person]",
        "Nothing to report.",
        # Its source fits the shortest pool and its target does not.
        " ".join(f"[{name}|person]" for name in "BCDEFGHJKL"),
    )
]


@pytest.fixture(scope="module")
def tagger(tiny):
    settings = {
        "model": {"backbone": str(tiny("bart")), "dropout": 0.0, "dtype": "float32"},
        "train": {"steps": 500, "learning_rate": 0.01, "rank": 0},
        "oada": {"xe": False},
        "predict": {"end_penalty": 0.0},
        **UNPERTURBED,
    }
    return fit(LESSONS, Settings.from_dict(settings))[0]


@pytest.mark.parametrize("options", [{}, {"order": "place, date, person"}, {"votes": 3}])
def test_it_returns_what_it_memorised(tagger, options):
    predictions = tagger.predict([lesson.text for lesson in LESSONS], **options)
    assert predictions == LESSONS
    assert all(0.5 < e.score <= 1 for document in predictions for e in document.entities)


def test_it_follows_the_ordering_instruction(tagger):
    (passage,) = tagger.scheme.passages(LESSONS[0])
    for order in [("date", "place", "person"), ("person", "place", "date")]:
        jobs = [(passage, order)]
        ((_, found),) = tagger.scheme.find(tagger.model, tagger.params, jobs, tagger.settings)
        assert [entity.label for entity in found] == [order[0], order[2]]


def test_rows_that_share_and_reuse_a_pool_do_not_affect_each_other(tagger):
    choices = np.random.default_rng(0).integers(0, len(LESSONS), 400)
    predictions = tagger.predict([LESSONS[choice].text for choice in choices])
    assert predictions == [LESSONS[choice] for choice in choices]


def test_gold_entities_do_not_reach_prediction_and_other_fields_do(tagger):
    document = Document(LESSONS[0].text, [Entity(1, 3, "secret")], {"id": 7})
    assert tagger.predict(document) == Document(document.text, LESSONS[0].entities, {"id": 7})


def test_any_text_can_be_tagged(tagger, awkward):
    predictions = tagger.predict(awkward)
    assert [(p.text, p.fields) for p in predictions] == [(d.text, d.fields) for d in awkward]
    assert {e.label for p in predictions for e in p.entities} <= set(tagger.labels)
    assert tagger.predict([]) == []


def test_long_text_is_read_in_windows_no_longer_than_the_training_texts(tagger, monkeypatch):
    lengths, prompt = [], tagger.scheme.prompt
    monkeypatch.setattr(
        tagger.scheme, "prompt", lambda p, order: lengths.append(len(p.tokens)) or prompt(p, order)
    )
    tagger.predict("word " * 100)
    assert max(lengths) == 29 < sum(lengths)


def test_pretokenized_entities_are_whole_tokens(tagger):
    text = "From Leeds, to York, to Leeds."

    def mentions(**options):
        found = tagger.predict(text, end_penalty=100, **options)
        return {word for entity in found.entities for word in found.mention(entity).split()}

    assert "Leeds" in mentions()
    assert set() < mentions(pretokenized=True) <= set(text.split())


def test_the_end_penalty_adds_entities(tagger):
    assert tagger.predict(LESSONS[3].text, end_penalty=100).entities


def test_a_wrong_order_is_explained(tagger):
    with pytest.raises(OadaError, match="date,person,place"):
        tagger.predict("text", order="person,place")


def test_decoding_is_greedy_under_pytorchs_logits(tiny):
    """With single-token words and a single label, the grammar is simple enough to state here."""
    backbone, reference = load_backbone(str(tiny("flan"))), torch_model(tiny("flan"))
    document = marked("[one|x] two three four five six seven")
    scheme = scheme_for(backbone, [document])
    (passage,) = scheme.passages(document)
    pair = scheme.example(passage, LEFT_TO_RIGHT)
    ending = [pair.vocabulary[symbol] for symbol in pair.entities[0][1:]]
    written, free, expected = [0], list(range(7)), []

    def choose(tokens):
        inputs = {"input_ids": [pair.source], "decoder_input_ids": [written]}
        logits = reference(**{k: torch.tensor(v) for k, v in inputs.items()}).logits[0, -1, tokens]
        choice = int((logits - 100 * (torch.tensor(tokens) == 1)).argmax())
        written.append(tokens[choice])
        return choice, logits.softmax(0)[choice].item()

    while (first := choose([*(passage.tokens[at] for at in free), 1]))[0] < len(free):
        start, score = free[first[0]], first[1]
        end = start + 1
        while True:
            extends, probability = choose([ending[0], *passage.tokens[end : end + (end in free)]])
            score, end = score * probability, end + extends
            if not extends:
                break
        written += ending[1:]
        free = [at for at in free if not start <= at < end]
        expected.append(passage.to_characters(Entity(start, end, "x", score)))

    tagger = Tagger(backbone.model, backbone.params, scheme, PredictSettings(end_penalty=100))
    found = tagger.predict(document.text).entities
    assert len(expected) > 1
    assert list(found) == sorted(expected)
    np.testing.assert_allclose([e.score for e in found], [e.score for e in sorted(expected)], 1e-3)


def test_a_moved_model_folder_loads_without_transformers(tagger, tmp_path):
    tagger.save(tmp_path / "first")
    folder = shutil.move(tmp_path / "first", tmp_path / "second")
    loaded = Tagger.load(folder, dtype="float32")
    jax.tree.map(np.testing.assert_array_equal, loaded.params, tagger.params)
    assert loaded.predict(LESSONS) == LESSONS
    program = (
        "import sys; from oada_jax import Tagger; Tagger.load(sys.argv[1]);"
        "assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, folder], check=True)


def test_int8_returns_what_float32_memorised(tagger):
    model = tagger.model.clone(int8=True)
    assert Tagger(model, tagger.params, tagger.scheme, tagger.settings).predict(LESSONS) == LESSONS


def test_the_exported_readme_example_writes_what_was_memorised(tagger, tmp_path):
    tagger.export(tmp_path)
    example = (tmp_path / "README.md").read_text().split("```")[1].removeprefix("python")
    names = {"folder": tmp_path, "text": LESSONS[1].text}
    exec(example, names)
    assert names["answer"].strip() == "Leeds is a place. Leeds again is a place."


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_has_the_backbones_logits_and_tokens(tiny, tmp_path, kind):
    backbone = load_backbone(str(tiny(kind)))
    scheme = scheme_for(backbone, LESSONS)
    Tagger(backbone.model, backbone.params, scheme, PredictSettings()).export(tmp_path)
    source = scheme.prompt(*scheme.passages(LESSONS[1]), LEFT_TO_RIGHT).source
    assert AutoTokenizer.from_pretrained(tmp_path)(f": {LESSONS[1].text}").input_ids == source
    tokens = torch.tensor([source])
    exported, original = (torch_model(f)(tokens, labels=tokens) for f in (tmp_path, tiny(kind)))
    np.testing.assert_array_equal(exported.logits.detach(), original.logits.detach())
    assert load_backbone(str(tmp_path)).model == backbone.model


def test_saving_destroys_nothing(tagger, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OadaError, match="already exists"):
        tagger.save(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_damaged_or_later_model_folder_is_explained(tagger, tmp_path):
    tagger.save(tmp_path)
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(OadaError, match=r"weights\.safetensors is missing or damaged"):
        Tagger.load(tmp_path)
    (tmp_path / "tagger.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(OadaError, match="later release"):
        Tagger.load(tmp_path)
