import shutil
import tarfile
from collections import Counter

import pytest

from oada_jax import Document, OadaWarning, read
from oada_jax.data.corpora import find_corpus
from oada_jax.data.words import split_words
from oada_jax.preprocessing import paraphrases
from oada_jax.preprocessing.augmenters import Job, augment, draw
from oada_jax.preprocessing.editing import MOST_WORDS, sentences
from oada_jax.preprocessing.gazetteer import Gazetteer, carry_entities
from oada_jax.schemes.labels import label_names
from oada_jax.settings import AugmentSettings, DataSettings
from tests.programs import MAIN, results
from tests.tiny import marked

DEMO = find_corpus("demo").read("train")
NESTED = [
    marked("The [Bank of [Spain|place]|firm] hired [Ana|person] in [Leeds|place]."),
    marked("[Eli Roth|person] left [Acme|firm] for [New York|place] today."),
]


def variants_of(documents, method, wanted=4, cache=None, **settings):
    names = label_names(sorted({e.label for d in documents for e in d.entities}), {})
    job = Job(names, AugmentSettings(methods=method, **settings), wanted, cache=cache)
    return augment(documents, job)


def mentions(document):
    return Counter((document.mention(e), e.label) for e in document.entities)


def shape(document):
    """Its entities in word offsets."""
    starts = [start for start, _ in split_words(document)]
    return [
        (starts.index(e.start), sum(at < e.end for at in starts), e.label)
        for e in document.entities
    ]


def test_long_documents_become_short_sentences_with_their_entities(awkward):
    for document in awkward:
        parts = list(sentences(document))
        assert all(
            len(split_words(part)) <= MOST_WORDS and part.text in document.text for part in parts
        )
        assert sum(map(mentions, parts), Counter()) <= mentions(document)
    parts = list(sentences(marked("We met [Dr. Ana|person] there. " * 30)))
    assert parts == [marked("We met [Dr. Ana|person] there. ")] * 30


def test_token_manipulation_keeps_each_words_tags():
    variants = variants_of(NESTED, "tokens", wanted=20)
    originals = {document.text: document for document in NESTED}
    assert len(variants) > 20
    assert all(shape(v) == shape(originals[v.fields["original"]]) for v in variants)
    people = {text for v in variants for text, label in mentions(v) if label == "person"}
    assert people == {"Ana", "Eli", "Ana Roth", "Eli Roth"}


def test_entity_replacement_carries_nested_entities_along(awkward):
    assert marked("[Ana|person] left [Bank of [Spain|place]|firm] for [Leeds|place] today.") in [
        Document(v.text, v.entities) for v in variants_of(NESTED, "entities", wanted=60)
    ]
    known = sum(map(mentions, awkward), Counter())
    variants = variants_of(awkward, "entities,tokens")
    assert {v.fields["augmenter"] for v in variants} == {"entities", "tokens"}
    assert all(
        mentions(v).keys() <= known.keys() for v in variants if v.fields["augmenter"] == "entities"
    )


def test_an_augmenter_that_makes_nothing_says_so():
    with pytest.warns(OadaWarning, match="entities made no usable variant"):
        assert variants_of([marked("[Ana|person] left.")], "entities") == []


def test_members_draw_different_copies_of_each_sentence():
    variants = variants_of(DEMO, "tokens", wanted=10)
    first, second = draw(variants, 2, seed=0), draw(variants, 2, seed=1)
    assert first == draw(variants, 2, seed=0) != second
    assert max(Counter(v.fields["original"] for v in first).values()) == 2


def test_the_gazetteer_takes_the_longest_whole_words():
    gazetteer = Gazetteer(
        [marked("[New York|city] [York|town] [York|town] [York|city] [New York Times|paper]")]
    )
    expected = marked("[new  york|city], Yorkshire, [York|town]'s [New York Times|paper]")
    assert gazetteer.label(expected.text) == expected


def test_entities_follow_their_occurrences():
    original = marked("From [Leeds|from] to York, not to [Leeds|to]")
    assert carry_entities(original, "leeds? Leeds!") == marked("[leeds|from]? [Leeds|to]!")
    assert carry_entities(marked("[New York|city] or [York|town]"), "York or New York") is None


SAMPLES = {
    "In Leeds, Ana was hired by the bank of Spain.": "In [Leeds|place], [Ana|person] was hired by the [bank of [Spain|place]|firm].",  # noqa: E501
    "in leeds ana was hired by the bank of spain": None,  # A duplicate of that.
    "The Bank of Spain hired Ana in Leeds": None,  # A duplicate of the original.
    "The Bank of Spain hired someone in Leeds.": None,
    "The Bank of Spain hired Ana and Ana in Leeds.": None,
    "The Bank of Spain hired Ana from acme in Leeds.": None,
    "The Bank of Spain hired Ana and Bob in Leeds.": None,
    "The Bank of Spain hired Ana in Leeds in 1999.": None,
}


def test_paraphrases_that_lose_repeat_or_invent_an_entity_are_rejected(monkeypatch):
    monkeypatch.setattr(paraphrases, "_sampled", lambda *_: [list(SAMPLES), []])
    kept = [Document(v.text, v.entities) for v in variants_of(NESTED, "paraphrase")]
    assert kept == [marked(text) for text in SAMPLES.values() if text]
    unfiltered = variants_of(NESTED, "paraphrase", filter=False)
    assert len(unfiltered) == len(SAMPLES) - 2
    assert ("acme", "firm") in mentions(unfiltered[3])


def test_a_real_model_paraphrases_and_its_samples_are_kept(tmp_path, monkeypatch):
    settings = {"paraphraser": "google/flan-t5-small", "samples": 30, "cache": tmp_path}
    variants = variants_of(DEMO[:6], "paraphrase", **settings)
    originals = {document.text: document for document in DEMO}
    assert len(variants) > 5
    for variant in variants:
        original = originals[variant.fields["original"]]
        assert Counter(e.label for e in variant.entities) == Counter(
            e.label for e in original.entities
        )
    monkeypatch.delattr(paraphrases, "generate")
    assert variants_of(DEMO[:6], "paraphrase", **settings) == variants


def test_masked_entity_generation_changes_only_entities(tiny):
    variants = variants_of(NESTED, "melm", masked_model=str(tiny("bert")))
    assert len(variants) > 4
    for variant in variants:
        labels = [entity.label for entity in variant.entities]
        assert labels in (["firm", "place", "person", "place"], ["person", "firm", "place"])
        first, last = variant.entities[0], variant.entities[-1]
        assert variant.text[: first.start] + variant.text[last.end :] in ("The .", " today.")


def test_entity_to_text_generation_writes_around_known_mentions():
    variants = variants_of(NESTED, "entda")
    known = {(text.casefold(), label) for d in NESTED for text, label in mentions(d)}
    assert len(variants) > 2
    assert all({(text.casefold(), label) for text, label in mentions(v)} <= known for v in variants)


@pytest.mark.parametrize(("name", "labels"), [("snips_subset", 7), ("atis_subset", 8)])
def test_the_papers_subsets_have_ten_utterances_for_each_label(corpora, name, labels):
    shots = find_corpus(name).training_set(DataSettings(k=10))
    having = Counter(label for shot in shots for label in {e.label for e in shot.entities})
    assert (len({shot.text for shot in shots}), len(having)) == (10 * labels, labels)
    assert min(having.values()) >= 10
    assert all(document.entities for document in find_corpus(name).read("test"))


@pytest.fixture
def paws(tmp_path, monkeypatch):
    """Made-up pairs in PAWS's files and in its archive."""
    rows = [f'{n}\tA "cat {n} sat .\tThe cat {n} was sitting .\t{n % 2}' for n in range(8)]
    (tmp_path / "paws").mkdir()
    table = tmp_path / "paws" / "dev.tsv"
    table.write_bytes("\r\n".join(["id\tsentence1\tsentence2\tlabel", *rows, ""]).encode())
    with tarfile.open(tmp_path / "paws" / "paws_wiki_labeled_final.tar.gz", "w:gz") as archive:
        for part in ("train", "dev", "test"):
            archive.add(table, f"final/{part}.tsv")
    monkeypatch.setenv("OADA_DATA", str(tmp_path))
    return tmp_path


def test_paws_reads_alike_from_files_its_archive_and_tfds(paws):
    expected = [
        Document(f'A "cat {n} sat .', (), {"paraphrase": f"The cat {n} was sitting ."})
        for n in (1, 3, 5, 7)
    ]
    assert find_corpus("paws").read("dev") == find_corpus("paws").read("train") == expected

    (manual := paws / "tfds/downloads/manual").mkdir(parents=True)
    wanted = "labeled_final", "labeled_swap", "unlabeled_final"  # The builder fetches them all.
    for name in (*(f"paws_wiki_{subset}" for subset in wanted), "wiki_raw_and_mapping"):
        shutil.copy(paws / "paws/paws_wiki_labeled_final.tar.gz", manual / f"{name}.tar.gz")
    assert set(find_corpus("tfds:paws_wiki").read("train")) == set(expected)


def test_a_trained_paraphraser_is_a_backbone(programs, tiny, paws):
    flags = [
        f"--config.model.backbone={tiny('t5')}",
        "--config.train.batch_size=4",
        "--config.train.accumulation=2",
    ]
    flags = ["--config=configs/paws_paraphraser.py", *flags, f"--workdir={paws / 'run'}"]
    process = programs.run(*MAIN, *flags, OADA_DATA=paws)
    assert process.returncode == 0, process.stderr
    assert results(paws / "run")["steps"] == 2
    assert all("samples" in pair.fields for pair in read(paws / "run" / "predictions.jsonl"))
    loaded = paraphrases.load_generator(str(paws / "run" / "model"), "float32")
    assert loaded.model == paraphrases.load_generator(str(tiny("t5")), "float32").model
