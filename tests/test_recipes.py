"""The `spans` scheme and its decoding, retyping, calibration, the student, and languages."""

import itertools
import json
from dataclasses import replace

import jax
import numpy as np
import pytest
import torch
import transformers as hf

from oada_jax import Document, Entity, OadaError, OadaWarning, Tagger
from oada_jax.data.corpora import find_corpus
from oada_jax.data.language import MULTILINGUAL, foreign_language
from oada_jax.decoding.spans import Candidate, candidates, joined
from oada_jax.decoding.viterbi import best_runs
from oada_jax.document import in_layers
from oada_jax.evaluation.calibration import calibration
from oada_jax.models.params import merge, split
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.recipes import single, student
from oada_jax.recipes.presets import ENGLISH, default_backbone, recipe_settings
from oada_jax.recipes.task import make_task
from oada_jax.schemes import retyping
from oada_jax.schemes.spans import SpanScheme
from oada_jax.settings import Settings
from tests.tiny import marked

DEMO = find_corpus("demo").read("train")
FLAT = [
    marked(text)
    for text in (
        "[Ana Lee|person] [Eli|person] left [Llanelli|place].",
        "Nothing to report.",
        "To [New York|place] with [Zoë|person]",
    )
]
NESTED = [*FLAT, marked("The [Bank of [[Spain|place]|firm]|firm] hired [Bo|person]")]
GERMAN = ["Mein Telefon ist gestern in Köln kaputtgegangen", "Bitte erstatten Sie mir das Geld"]


def settings(tiny, **changes):
    model = {"model.dropout": 0.0, "model.dtype": "float32"}
    train = {"train.steps": 200, "train.learning_rate": 0.01}
    calm = {f"perturb.{name}": 0.0 for name in ("crop", "erase", "join", "swap")}
    own = {key.replace("_", ".", 1): value for key, value in changes.items()}
    return recipe_settings("balanced", str(tiny("roberta"))).but(model | train | calm | own)


@pytest.fixture(scope="module")
def tagger(tiny):
    return single.fit(FLAT, settings(tiny))[0]


@pytest.mark.parametrize("switch_cost", [0, 2.5])
def test_viterbi_equals_brute_force(switch_cost):
    random = np.random.default_rng(0)
    sentences = [3 * random.standard_normal((random.integers(1, 6), 3)) for _ in range(60)]

    def total(log_odds, states):
        switches = sum(0 != a != b != 0 for a, b in itertools.pairwise(states))
        gains = np.pad(log_odds, ((0, 0), (1, 0)))[range(len(states)), states]
        return gains.sum() - switch_cost * switches

    for log_odds, runs in zip(sentences, best_runs(sentences, switch_cost), strict=True):
        states = np.zeros(len(log_odds), int)
        for start, end, label in runs:
            states[start:end] = label + 1
        every = itertools.product(range(4), repeat=len(log_odds))
        assert tuple(states) == max(every, key=lambda own: total(log_odds, own))
        assert len(runs) == sum(state > 0 for state, _ in itertools.groupby(states))


def test_only_labels_that_touched_in_training_are_parted():
    logits = np.array([[0.0, 0, 9, 0, 0], [0, 9, 0, 0, 0], [9, 0, 0, 0, 0]]) * 3
    logits[1, 2] = 20
    for touching, expected in (([0], [(0, 1), (1, 2)]), ([], [(0, 2)])):
        (found,) = candidates([logits], touching)
        assert [(one.start, one.end) for one in found] == expected
        assert all(0.8 < one.score < 1 for one in found)
        neighbours = [Candidate(at, at + 1, 1.0, np.array([1.0, 0])) for at in (0, 1)]
        found = joined(neighbours, touching, Candidate.through)
        assert [(one.start, one.end) for one in found] == expected


def test_a_long_entity_is_not_doubted_for_its_length():
    def score(words):
        logits = np.array([[8.0, 0, 0], *[[0, 0, 8]] * words, [8, 0, 0]])
        return candidates([logits], touching=[])[0][0].score

    assert score(80) == pytest.approx(score(4)) and score(80) > 0.6


def test_held_out_predictions_equal_refitting_without_each_row():
    random = np.random.default_rng(0)
    x, targets = random.standard_normal((7, 10)), np.eye(3)[random.integers(0, 3, 7)]
    for row, held_out in enumerate(retyping.ridge_regression(x, targets)[1]):
        rest, wanted = np.delete(x, row, 0), np.delete(targets, row, 0)
        padded = np.vstack([rest, retyping._RIDGE**0.5 * np.eye(10)])
        matrix = np.linalg.lstsq(padded, np.vstack([wanted, np.zeros((10, 3))]))[0]
        np.testing.assert_allclose(held_out, x[row] @ matrix, atol=1e-9)


def test_a_second_opinion_gets_only_the_weight_that_it_earns():
    random = np.random.default_rng(0)
    labels, noise = np.arange(60) % 3, random.standard_normal((60, 64))
    vocabulary = {"embedding": np.eye(64), "bias": np.zeros(64)}

    def sway(states, names):
        retyper = retyping.fit_retyper(states, labels, names, vocabulary)
        return np.abs(retyper["ridge"]).max(), np.abs(retyper["names"]).max()

    telling = noise + 3 * np.eye(64)[labels]
    assert sway(noise, [[0], [1], [2]]) < (0.2 * sway(telling, [[0], [1], [2]])[0], 0)
    assert sway(telling, [[0], [1], [2]])[1] > 0.3
    assert sway(telling, [[1], [2], [0]])[1] == 0


@pytest.mark.parametrize(
    "name,lesson,question",
    [
        ("is_a", "To [New York|place] with Zoë", " To New York with Zoë. New York is a<mask>."),
        ("is_a", "in [new york|place]?", " in New York? New York is a<mask>."),
        ("title", "by [o'neil's son|person] now", " by the<mask> O'neil's Son now"),
        (
            "title",
            "a b c d e f g [NATO|place] h i j k l m n",
            " b c d e f g the<mask> NATO h i j k l m",
        ),
    ],
)
def test_retyping_asks_the_backbone_as_pytorch_has_it(tiny, tagger, name, lesson, question):
    (passage,) = tagger.scheme.passages(marked(lesson))
    weights, mentions = split(tagger.params, "^retyper")[1], [(passage, passage.entities[0])]
    (state,) = tagger.scheme._ask(tagger.model, weights, retyping.QUESTIONS, mentions)[name]
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("roberta"))
    inputs = tokenizer(question, return_tensors="pt")
    with torch.no_grad():
        logits = hf.AutoModelForMaskedLM.from_pretrained(tiny("roberta"))(**inputs).logits
    (expected,) = logits[inputs.input_ids == tokenizer.mask_token_id]
    table = tagger.params["vocabulary"]
    np.testing.assert_allclose(table["embedding"] @ state + table["bias"], expected, atol=1e-3)


def without_views_on_labels(tagger):
    head = jax.tree.map(lambda x: x[[0, 1, 2, 1, 2]], tagger.params["tags"])
    return merge(tagger.params, {"tags": head})


@pytest.mark.parametrize("question", retyping.QUESTIONS)
@pytest.mark.parametrize("bias,label", [([50, 0], "person"), ([0, 50], "place")])
def test_each_question_can_change_a_label(tagger, question, bias, label):
    biased = {"retyper": {question: {"bias": np.float32(bias)}}}
    params = merge(without_views_on_labels(tagger), biased)
    found = Tagger(tagger.model, params, tagger.scheme, tagger.settings).predict(FLAT[2].text)
    assert {entity.label for entity in found.entities} == {label}


@pytest.mark.parametrize("bias,label", [([50, 0], "person"), ([0, 50], "place")])
def test_a_folder_of_format_1_is_retyped_by_its_one_question(tagger, tmp_path, bias, label):
    retyper = tagger.params["retyper"]["is_a"] | {"bias": np.float32(bias)}
    params = without_views_on_labels(tagger) | {"retyper": retyper}
    Tagger(tagger.model, params, tagger.scheme, tagger.settings).save(tmp_path)
    description = json.loads((tmp_path / "tagger.json").read_text()) | {"format_version": 1}
    (tmp_path / "tagger.json").write_text(json.dumps(description))
    found = Tagger.load(tmp_path).predict(FLAT[2].text)
    assert {entity.label for entity in found.entities} == {label}


def test_it_returns_what_it_memorised_and_tags_any_text(tagger, awkward):
    lessons = [FLAT[n] for n in np.random.default_rng(0).integers(0, len(FLAT), 1100)]
    assert tagger.predict(lessons) == lessons
    predictions = tagger.predict(awkward)
    assert [(p.text, p.fields) for p in predictions] == [(d.text, d.fields) for d in awkward]
    assert all(0 <= e.score <= 1 for p in predictions for e in p.entities)
    assert not any(prediction.has_overlaps for prediction in predictions)


def test_doubtful_entities_are_dropped_unless_asked_for_also_after_saving(tagger, tmp_path):
    unsure = merge(tagger.params, {"tags": jax.tree.map(lambda x: x / 20, tagger.params["tags"])})
    Tagger(tagger.model, unsure, tagger.scheme, tagger.settings).save(tmp_path)
    loaded = Tagger.load(tmp_path)
    every = loaded.predict(FLAT[2].text, threshold=0).entities
    assert every and all(entity.score < 0.3 for entity in every)
    assert not loaded.predict(FLAT[2].text).entities


def test_an_export_gives_the_same_tags_in_pytorch(tagger, tmp_path):
    tagger.export(tmp_path)
    names = {"folder": tmp_path, "words": ["Ana", "Lee", "Eli", "left"]}
    exec((tmp_path / "README.md").read_text().split("```")[1].removeprefix("python"), names)
    assert names["tags"] == ["I-person", "I-person", "B-person", "O"]


def test_an_ensemble_of_nested_taggers_averages_its_logits_and_is_saved_whole(tiny, tmp_path):
    single.fit(NESTED, settings(tiny, train_members=2))[0].save(tmp_path)
    ensemble = Tagger.load(tmp_path, dtype="float32")
    together, apart = ensemble.predict(NESTED), ensemble.ballots(NESTED, voting="span")
    assert (together, apart) == (NESTED, [[lesson] * 2 for lesson in NESTED])
    score = together[0].entities[-1].score
    assert all(score != ballot.entities[-1].score for ballot in apart[0])


def test_every_entity_of_awkward_documents_has_its_place_in_a_layer(tagger, awkward):
    old = tagger.scheme
    scheme = SpanScheme(make_task(awkward, Settings()), old.subwords, old.architecture)
    touching = [scheme.labels.index(label) for label in scheme.task.touching]
    for passage in (passage for document in awkward for passage in scheme.passages(document)):
        target = np.reshape(scheme.example(passage, LEFT_TO_RIGHT).target, (scheme.task.layers, -1))
        found = candidates(list(30 * np.eye(scheme.tag_count)[target % scheme.tag_count]), touching)
        entities = {scheme._entity(passage, one) for layer in found for one in layer}
        assert entities == set(passage.entities)
        assert sum(map(len, in_layers(passage.entities))) == len(passage.entities)


def test_a_new_head_is_as_often_outside_as_the_text_and_inner_layers_more(tagger):
    def outside(documents):
        old = tagger.scheme
        scheme = SpanScheme(make_task(documents, Settings()), old.subwords, old.architecture)
        biases = scheme.new_head(seed=0)["tags"]["bias"].reshape(-1, scheme.tag_count)
        return jax.nn.softmax(biases)[:, 0].tolist()

    many_labels = [marked(f"[abc|x{number}] d") for number in range(40)]
    for documents, expected in (
        ([marked("[ab|x]" + " c" * 49)], [0.98]),
        ([marked("[a [b|x]|x] c")], [0.4, 0.93]),
        ([marked("[a|x] [b|x] c")], [0.6]),
        ([marked("[all|x]")], [0.1]),
        (many_labels, [0.4]),
    ):
        assert outside(documents) == pytest.approx(expected, abs=1e-3)


def test_a_student_is_smaller_and_learns_its_teachers_labels(tiny, tmp_path, monkeypatch):
    lessons, heads, fit = [], [], single.fit

    def watched(documents, *arguments, **options):
        tagger, report = fit(documents, *arguments, **options)
        lessons.append(documents)
        heads.append(jax.tree.map(np.array, tagger.params["tags"]))
        return tagger, report

    monkeypatch.setattr(single, "fit", watched)
    texts = [f"To New York with Zoë {number}" for number in range(200)]
    own = settings(tiny, student_words=600, student_layers=1)
    pupil, _ = student.fit(
        FLAT,
        [*texts, *texts, FLAT[0]],
        own,
        workdir=tmp_path,
        assess=lambda teacher: {"teacher_layers": teacher.scheme.architecture.encoder_layers},
    )
    pupil.save(tmp_path / "model")
    assert pupil.history["teacher_layers"] == 2 and (tmp_path / "student/checkpoints").is_dir()
    taught = [document for document in lessons[1] if document not in FLAT]
    assert len(taught) == len(set(taught)) == 100
    assert all(FLAT[2].entities[0] in document.entities for document in taught)

    loaded = Tagger.load(tmp_path / "model")
    assert set(loaded.params) == {"encoder", "tags", "vocabulary"}
    assert "block_0" in loaded.params["encoder"] and "block_1" not in loaded.params["encoder"]
    assert (loaded.history["documents"], loaded.history["unlabelled"]) == (3, 100)
    assert loaded.predict("Leeds").text == "Leeds"
    for name, trained in heads[1].items():
        np.testing.assert_allclose(loaded.params["tags"][name], 1.2 * trained, rtol=1e-6)

    monkeypatch.delattr(Tagger, "predict")  # A resumed run has the teacher's labels already.
    student.fit(FLAT, texts, own, workdir=tmp_path)
    assert lessons[3] == lessons[1]


@pytest.mark.parametrize(
    ("count", "tokens", "steps"), [(10, 20, 125), (100, 10, 521), (100, 40, 200), (100, 128, 120)]
)
def test_long_passages_get_fewer_steps_by_default(tagger, count, tokens, steps):
    passages = tagger.scheme.passages(Document(" ".join("a" * tokens))) * count
    most = tagger.scheme.most_steps(passages)
    assert Settings().train.steps_for(count, most) == steps
    assert Settings().but({"train.steps": 900}).train.steps_for(count, most) == 900


def test_a_speedup_moves_the_head_further_and_nothing_else(tiny):
    def first_update(speedup):
        own = settings(tiny, train_head_speedup=speedup)
        trainer = single.prepare(FLAT, own, pretokenized=False)[1]
        before = jax.tree.map(np.array, trainer.trained)
        trainer.update()
        return jax.tree.map(np.subtract, trainer.trained, before)

    plain, sped = first_update(1.0), first_update(10.0)
    assert np.abs(plain["tags"]["matrix"]).max() > 1e-4
    np.testing.assert_allclose(sped["tags"]["matrix"], 10 * plain["tags"]["matrix"], atol=1e-6)
    jax.tree.map(np.testing.assert_array_equal, sped["encoder"], plain["encoder"])
    assert recipe_settings("fast").train.head_speedup > 1


def test_only_doubtful_entities_follow_the_rest_of_the_text():
    said = [("club", 0.9), ("club", 0.5), ("city", 0.7), ("city", 0.2)]
    documents = [Document("Leeds", (Entity(0, 5, label, score),)) for label, score in said]
    assert [d.entities[0].label for d in student.agreed(documents)] == [
        "club",
        "club",
        "city",
        "club",
    ]


def test_agreement_gives_no_two_neighbours_one_label():
    sure = Document("Leeds", (Entity(0, 5, "club", 0.9),))
    split = Document("Leeds United", (Entity(0, 5, "city", 0.4), Entity(6, 12, "club", 0.9)))
    assert [e.label for e in student.agreed([sure, split])[1].entities] == ["city", "club"]


def test_too_little_unlabelled_text_is_reported_and_a_huge_one_is_cut():
    with pytest.warns(OadaWarning, match="has 2 words"):
        assert student.sample_unlabelled(["Too few", ""], [], 40_000) == []
    book = " ".join(f"Sentence number {number}." for number in range(1000))
    assert len(student.sample_unlabelled([book], [], 400)) == 100


def test_no_scored_sentence_is_among_a_corpuss_unlabelled_text(corpora):
    corpus = find_corpus("conll2003")
    texts = corpus.unlabelled()
    assert 13_000 < len(texts) < 14_041
    assert not {document.text for document in corpus.read("test")} & set(texts)


def test_calibration_by_hand():
    gold = [marked("[a|x] [b|x] c d")]
    scores = {0: 0.95, 4: 0.91, 2: 0.3}
    guess = [replace(gold[0], entities=tuple(Entity(a, a + 1, "x", s) for a, s in scores.items()))]
    assert calibration(gold, guess) == pytest.approx((100 * (0.86 + 0.7) / 3, 50, 50))
    assert calibration(gold, [Document(gold[0].text)]).summary() == "No entities were found."


def test_another_language_gets_a_multilingual_backbone_or_a_message(tagger):
    english = [document.text for document in DEMO]
    assert (default_backbone(english), default_backbone(GERMAN)) == (ENGLISH, MULTILINGUAL)
    assert foreign_language(english * 20 + GERMAN * 100) == "de"
    assert foreign_language([]) == foreign_language(["SKU-1234 x2 @ 9.99", ""]) == ""
    trained = Tagger(tagger.model, tagger.params, tagger.scheme, tagger.settings)
    trained.history = {"backbone": ENGLISH}
    with pytest.warns(OadaWarning, match=MULTILINGUAL) as caught:
        trained.predict(GERMAN), trained.predict(GERMAN)
    assert len(caught) == 1


def test_recipes_suit_the_backbone_and_mistakes_are_named(tiny, tmp_path):
    with pytest.warns(OadaWarning, match="has not learned"):
        Tagger.fit(FLAT, recipe="best", backbone=tiny("bert"), steps=2).save(tmp_path)
    saved = json.loads((tmp_path / "tagger.json").read_text())
    assert (saved["scheme"], saved["members"], saved["predict"]["threshold"]) == ("spans", 3, 0)
    assert recipe_settings("best", "a generator", "text").predict.voting == "span"
    with pytest.raises(OadaError, match="fast, balanced, best"):
        Tagger.fit(FLAT, recipe="quick", backbone=tiny("bert"))
    with pytest.raises(TypeError, match="list of texts"):
        Tagger.fit(FLAT, unlabelled="inbox.txt")
    with pytest.raises(OadaError, match="span or word"):
        single.fit(FLAT, settings(tiny, model_scheme="tags"))


def test_a_model_that_has_not_learned_keeps_a_chosen_threshold(tiny):
    chosen = settings(tiny, train_steps=2, predict_threshold=0.9)
    with pytest.warns(OadaWarning, match="has not learned"):
        assert single.fit(FLAT, chosen)[0].settings.threshold == 0.9
