import itertools
import json
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from oada_jax import Document, Entity, OadaError, read
from oada_jax.data.corpora import Corpus
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.sampling import sample_shots, sample_utterances
from oada_jax.data.tokens import spans_of_tags
from oada_jax.data.windows import split_windows
from oada_jax.data.words import split_words
from oada_jax.settings import DataSettings
from tests.tiny import marked

COLUMNS = (
    "-DOCSTART- -X- O\n\nZoë NNP I-PER\nLee NNP I-PER\nAna NNP B-PER\n \n\nin IN O\nGraz NNP I-LOC"
)
IN_COLUMNS = [marked("[Zoë Lee|PER] [Ana|PER]"), marked("in [Graz|LOC]")]


def written(tmp_path, content):
    path = tmp_path / "file"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    "content",
    [
        COLUMNS,
        COLUMNS.replace("\n", "\r\n").encode("utf-8-sig"),
        COLUMNS.replace(" ", "\t").encode("utf-16"),
        "B-PER\tZoë\nI-PER\tLee\nB-PER\tAna\n\nO\tin\nB-LOC\tGraz\n",
    ],
)
def test_columns(tmp_path, content):
    assert read(written(tmp_path, content)) == IN_COLUMNS


def test_tag_schemes_agree():
    spans = [(0, 3, "a-b"), (3, 4, "a-b"), (5, 6, "c")]
    for prefixes in ("IIIB.I", "BIIB.B", "BIES.S", "BILU.U"):
        tags = [
            f"{p}-{'a-b' if at < 4 else 'c'}" if p != "." else "O" for at, p in enumerate(prefixes)
        ]
        assert spans_of_tags(tags) == spans


def test_jsonl_round_trips(tmp_path, awkward):
    scored = Document("a\u2028b \ud800", [Entity(0, 1, "x", 0.25)], {"id": 1, "tags": ["t"]})
    documents = read(written(tmp_path, to_jsonl([*awkward, scored])))
    assert documents == [*awkward, scored]
    assert documents[-1].entities[0].score == 0.25
    assert json.loads(to_jsonl([scored]))["entities"][0]["text"] == "a"


def test_offsets_may_be_written_as_floats(tmp_path):
    record = '{"text": "Ana", "entities": [{"start": 0.0, "end": 3.0, "label": "x"}]}'
    assert to_jsonl(read(written(tmp_path, record))) == record.replace(".0", "") + "\n"


TOKENS = [["Hi", "."], ["Bank", "of", "Spain"]]
SPANS = [[], [(0, 3, "ORG"), (2, 3, "GPE")]]
LAYOUTS = {
    "Lu and Roth": "Hi .\nUH .\n\n\nBank of Spain\nNNP IN NNP\n0,3 ORG|2,3 GPE\n\n",
    "Lu and Roth, no POS": "Hi .\n\n\nBank of Spain\n0,3,0,1 ORG|2,3,2,3 GPE",
    "Locate-and-Label": json.dumps(
        [
            {"tokens": tokens, "entities": [{"start": s, "end": e, "type": t} for s, e, t in spans]}
            for tokens, spans in zip(TOKENS, SPANS, strict=True)
        ],
        indent=1,
    ),
    "OneIE": "\n".join(
        json.dumps(
            {
                "tokens": tokens,
                "entity_mentions": [{"start": s, "end": e, "entity_type": t} for s, e, t in spans],
            }
        )
        for tokens, spans in zip(TOKENS, SPANS, strict=True)
    ),
    "DyGIE++": json.dumps({"sentences": TOKENS, "ner": [[], [[2, 4, "ORG"], [4, 4, "GPE"]]]}),
    "BARTNER": json.dumps({"sentences": TOKENS, "ners": [[], [[0, 2, "ORG"], [2, 2, "GPE"]]]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nested_layouts(tmp_path, layout):
    expected = [marked("Hi ."), marked("[Bank of [Spain|GPE]|ORG]")]
    assert read(written(tmp_path, LAYOUTS[layout])) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a b\n0,3 PER", "line 1: PER at 0-3 is not a span of 2 tokens"),
        ("a b\n0,1 PER|1-2 PER", "'1-2 PER' is not a span"),
        ('{"sentences": [["a"]], "ner": [[[0, 1, "x"]]]}', "inclusive"),
        (json.dumps({"sentences": [["a", "b", "c"]], "ner": [[[0, 1, "x"]] * 60]}), "exclusive"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_in_a_nested_layout_is_located(tmp_path, content, message):
    with pytest.raises(OadaError, match=message):
        read(written(tmp_path, content))


def test_words():
    def words(document, **options):
        return [document.text[start:end] for start, end in split_words(document, **options)]

    text = "Rene\u0301e's v2.1 (5kg) 大阪"
    assert words(Document(text)) == [
        "Rene\u0301e",
        "'s",
        "v",
        "2",
        ".",
        "1",
        "(",
        "5",
        "kg",
        ")",
        "大",
        "阪",
    ]
    assert words(Document(text), pretokenized=True) == text.split()
    assert words(marked("Ost[berlin|LOC]er")) == ["Ost", "berlin", "er"]


def test_each_span_within_the_overlap_is_inside_the_one_window_that_owns_it():
    generator = random.Random(0)
    for _ in range(200):
        sizes = generator.choices([1, 1, 1, 2, 5], k=generator.randint(0, 90))
        windows = split_windows(sizes, size=30, overlap=12)
        assert [word for window in windows for word in window.core] == list(range(len(sizes)))
        assert all(sum(sizes[word] for word in window.words) <= 30 for window in windows)
        for first, last in itertools.combinations_with_replacement(range(len(sizes)), 2):
            if sum(sizes[first : last + 1]) <= 12:
                (owner,) = [window for window in windows if window.owns(first, last)]
                assert first in owner.words
                assert last in owner.words


def test_the_sampler_reaches_k_rarest_first_and_stops():
    generator = random.Random(0)
    pool = [
        marked(
            f"{n} " + " ".join(f"[w|{x}]" for x in generator.choices("abc", [20, 5, 1], k=n % 4))
        )
        for n in range(300)
    ] + [marked("[w|once]")]
    shots = sample_shots(pool, 5, seed=1)
    assert shots[0] == pool[-1]
    assert len({shot.text for shot in shots}) == len(shots)
    counts = Counter()
    for shot in shots:
        rarest_short = next(
            x for x in ("once", "c", "b", "a") if counts[x] < (1 if x == "once" else 5)
        )
        assert rarest_short in {entity.label for entity in shot.entities}
        counts.update(entity.label for entity in shot.entities)
    assert min(counts[label] for label in "abc") >= 5
    assert shots == sample_shots(pool, 5, seed=1) != sample_shots(pool, 5, seed=2)


@pytest.mark.parametrize("sample", [sample_shots, sample_utterances])
def test_no_shot_is_a_test_sentence_and_the_other_shots_stay(sample):
    pool, five = [marked(f"[{n}|x] said") for n in range(40)], DataSettings(k=5)
    first, *others = sample(pool, 5, five.split)
    parts = {"train": pool, "test": [Document(first.text)]}
    shots = Corpus(parts.__getitem__, sample=sample).training_set(five)
    assert shots[:4] == others
    assert len(shots) == 5 and shots[4] in pool and shots[4] != first


def test_reading_data_does_not_import_jax():
    program = "import sys, oada_jax.data.corpora; assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True, cwd=Path(__file__).parent.parent)
