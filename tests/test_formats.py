"""Every format gives the same documents, however its file was saved."""

import csv
import io
import json
import random
import warnings

import pytest

from oada_jax import Document, Entity, OadaError, OadaWarning, read
from oada_jax.data import files
from oada_jax.data.check import describe
from oada_jax.data.downloads import data_folder
from oada_jax.data.texts import stream_texts
from oada_jax.data.writers import WRITERS
from tests.tiny import marked

EXPECTED = [marked("[Zoë Peña|PER] left [Graz|LOC] ."), marked("Nothing , really")]
TEXT, PLAIN = (document.text for document in EXPECTED)
TOKENS, TAGS = TEXT.split(), ["B-PER", "I-PER", "O", "B-LOC", "O"]
TRIPLES = [[0, 8, "PER"], [14, 18, "LOC"]]
NO_TAGS = ["O"] * 3


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def array(*records):
    return json.dumps(records, ensure_ascii=False, indent=1)


def spans(start="start", end="end", triples=TRIPLES):
    return [{start: s, end: e, "label": label} for s, e, label in triples]


def regions(text=TEXT, triples=TRIPLES):
    return [{"start": s, "end": e, "text": text[s:e], "labels": [label]} for s, e, label in triples]


def task(text, *answers, **more):
    annotations = [{"result": [{"value": value} for value in answer], **more} for answer in answers]
    return {"id": 1, "data": {"body": text}, "annotations": annotations}


def rows(template, gap="\n"):
    sentences = (zip(TOKENS, TAGS, strict=True), zip(PLAIN.split(), NO_TAGS, strict=True))
    return gap.join(
        "".join(template.format(w=w, t=t, n=n, s=s) + "\n" for n, (w, t) in enumerate(pairs, 1))
        for s, pairs in enumerate(sentences, 1)
    )


def table(*cells):
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(cells)
    return output.getvalue()


def spacy_sentence(words, tags):
    return {"tokens": [{"orth": w, "ner": t} for w, t in zip(words, tags, strict=True)]}


SPAN_ROWS = table(
    ["id", "text", "start", "end", "label"],
    *([1, TEXT, *t] for t in TRIPLES),
    [2, PLAIN, "", "", ""],
)
FILES = {
    "native": lines({"text": TEXT, "entities": spans()}, {"text": PLAIN, "entities": []}),
    "doccano": lines({"text": TEXT, "label": TRIPLES}, {"text": PLAIN, "label": []}),
    "doccano with relations": lines(
        {"text": TEXT, "entities": spans("start_offset", "end_offset"), "relations": []},
        {"text": PLAIN, "entities": []},
    ),
    "Prodigy": lines(
        {"text": TEXT, "spans": spans(), "tokens": [{"start": 0, "end": 3}], "answer": "accept"},
        {"text": PLAIN, "spans": [{"start": 0, "end": 7, "label": "X", "answer": "reject"}]},
    ),
    "Label Studio": array(task(TEXT, regions(), regions()), task(PLAIN, [])),
    "Label Studio, minimal": array({"text": TEXT, "label": regions()}, {"text": PLAIN}),
    "Label Studio, CSV": table(["text", "label"], [TEXT, json.dumps(regions())], [PLAIN, ""]),
    "spaCy pairs": array([TEXT, {"entities": TRIPLES}], [PLAIN, {"entities": []}]),
    "spaCy documents": lines({"text": TEXT, "ents": spans()}, {"text": PLAIN, "ents": []}),
    "spaCy training": array(
        {
            "paragraphs": [
                {"sentences": [spacy_sentence(TOKENS, ["B-PER", "L-PER", "O", "U-LOC", "O"])]},
                {"sentences": [spacy_sentence(PLAIN.split(), NO_TAGS)]},
            ]
        }
    ),
    "spaCy bars": rows("{w}|NN|{t}").replace("\n\n", "\r").replace("\n", " ").replace("\r", "\n"),
    "GLiNER": array(
        {"tokenized_text": TOKENS, "ner": [[0, 1, "PER"], [3, 3, "LOC"]]},
        {"tokenized_text": PLAIN.split(), "ner": []},
    ),
    "Hugging Face": lines(
        {"tokens": TOKENS, "pos_tags": [1] * 5, "ner_tags": TAGS},
        {"tokens": PLAIN.split(), "ner_tags": NO_TAGS},
    ),
    "words and labels": array(
        {"words": TOKENS, "labels": TAGS}, {"words": PLAIN.split(), "labels": NO_TAGS}
    ),
    "pandas lists": table(
        ["", "tokens", "ner_tags"], [0, TOKENS, TAGS], [1, PLAIN.split(), NO_TAGS]
    ),
    "columns": "-DOCSTART- -X- -X- O\n\n" + rows("{w} NN B-NP {t}"),
    "columns, tag first": rows("{t}\t{w}"),
    "columns, bare IO": rows("{w} {t}").replace("B-", "").replace("I-", ""),
    "columns, numbered": "# sent_id = 1\n" + rows("{n}\t{w}\t{t}\t-\t-", "\n# text = Nothing\n"),
    "token rows": "Word,Tag\n" + rows('"{w}",{t}', ",\n"),
    "token rows, ids": "Sentence #;Word;POS;Tag\n"
    + rows("{s};{w};NN;{t}", "").replace("\n1;", "\n;"),
    "token rows, no header": rows('"{w}",{t}'),
    "span rows": SPAN_ROWS,
    "span rows, from a spreadsheet": "Tickets;;;;\n;;;;\nID; Text ;START;End;Label\n"
    + f"1;{TEXT};0.0;8.0;PER\n;;;;\n;;14;18;LOC\n2;{PLAIN};;;\n",
    "span rows, typed": "text, start, end, label\n"
    + f' {TEXT}, 0, 8, PER\n, 14, 18, LOC\n"{PLAIN}", , ,\n',
    "mention rows": table(
        ["text", "entity", "type"],
        [TEXT, "Zoë Peña", "PER"],
        [TEXT, "Graz", "LOC"],
        [PLAIN, "", ""],
    ),
    "Rasa": 'version: "3.1"\nnlu:\n- intent: a\n  examples: |\n'
    + '    - [Zoë Peña](PER:zoe) left [Graz]{"entity": "LOC", "role": "from"} .\n'
    + f"- intent: b\n  examples:\n  - text: |\n      {PLAIN}\n",
}


def saved(tmp_path, content, name="file"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def essence(documents):
    return [Document(document.text, document.entities) for document in documents]


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_alike_however_it_was_saved(tmp_path, name):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        for newline in ("\n", "\r\n"):
            content = FILES[name].replace("\n", newline).encode(encoding)
            assert essence(read(saved(tmp_path, content))) == EXPECTED, (encoding, newline)


def test_folders(tmp_path):
    for folder in ("seq", "brat"):
        (tmp_path / folder).mkdir()
    saved(tmp_path, f"{TEXT}  \n{PLAIN}\n", "seq/seq.in")
    saved(tmp_path, " ".join(TAGS) + "\nO O O\n\n", "seq/seq.out")
    assert read(tmp_path / "seq") == read(tmp_path / "seq/seq.in") == EXPECTED

    saved(tmp_path, "Hi\r\nZoë in New York", "brat/a.txt")  # Windows rewrote the line end.
    saved(tmp_path, "T1\tPER 3 6\tZoë\r\nT2\tLOC 10 13;14 18\tNew York\r\n", "brat/a.ann")
    with pytest.warns(OadaWarning, match="1 gaps inside entities"):
        assert essence(read(tmp_path / "brat")) == [marked("Hi\n[Zoë|PER] in [New York|LOC]")]


def test_each_tool_counts_an_emoji_in_its_own_way(tmp_path):
    expected = marked("🙏🙏 [Ana|x] and [Eli|x] came")
    text, points, units = expected.text, [[3, 6, "x"], [11, 14, "x"]], [[5, 8, "x"], [13, 16, "x"]]
    old_regions = [
        r | {"start": s, "end": e}
        for r, (s, e, _) in zip(regions(text, points), units, strict=True)
    ]
    for record in (
        {"text": text, "label": units},
        {"text": text, "entities": spans("start_offset", "end_offset", units)},
        {"text": text, "spans": spans(triples=points)},
        task(text, regions(text, points)),
        task(text, old_regions),
    ):
        assert essence(read(saved(tmp_path, lines(record)))) == [expected]


@pytest.mark.parametrize(
    ("record", "note"),
    [
        ({"text": "a", "spans": [], "answer": "reject"}, "1 examples answered 'reject'"),
        ({"text": "a", "answer": "ignore"}, "'ignore'"),
        (task("a"), "no annotation"),
        (task("a", [], was_cancelled=True), "skipped"),
    ],
)
def test_what_a_tool_excludes_is_left_out_and_reported(tmp_path, record, note):
    with pytest.warns(OadaWarning, match=note):
        assert essence(read(saved(tmp_path, lines(record, {"text": "b"})))) == [Document("b")]


def test_annotators_who_disagree_show_as_conflicting_duplicates(tmp_path):
    documents = read(saved(tmp_path, array(task(TEXT, regions(), regions()[:1]))))
    assert [len(document.entities) for document in documents] == [2, 1]
    assert "Conflicting duplicates" in describe(documents)


def test_numbered_tags_take_their_names_from_beside_the_file(tmp_path):
    path = saved(tmp_path, lines({"tokens": ["Ana", "ran"], "ner_tags": [1, 0]}))
    with pytest.raises(OadaError, match="line 1: the tag 1 is a number with no name"):
        read(path)
    saved(tmp_path, '{"B-x": 1, "O": 0}', "label.json")
    assert read(path) == [marked("[Ana|x] ran")]


def test_hashtags_and_quotation_marks_are_tokens(tmp_path):
    for header in ("", "token\ttag\n"):
        content = header + '"\tO\n#Graz\tB-LOC\n#\tO\n"\tO\n'
        assert read(saved(tmp_path, content)) == [marked('" [#Graz|LOC] # "')]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a B-x\nb I-x\nc PER\n", "line 3: 'PER' is not a tag"),
        ("a O\nb O\nO\n", "line 3: expected a token and a tag"),
        ("token,tag\na,0\nb,3\n", "the tags are numbers"),
        ('{"text": "a"}\n{"text"', "line 2: not valid JSON"),
        ('[\n{"text": "a"},\n{"text": }]', "line 3"),
        ('{"text": "a", "label": [[0, 2, "x"]]}', "'x' at 0-2 is not a span of a text of 1"),
        ('{"text": "a", "label": [[0, 1, 7]]}', "labels must be names"),
        ('{"text": "ab", "spans": [{"start": 0, "label": "x"}]}', "'end' is missing"),
        ('{"tokens": ["a", "b"], "tags": ["O"]}', "2 tokens and 1 tags"),
        ("text,start,end,label\na,0,1,x\nb,0,0.5,x\n", "line 3: offsets must be whole numbers"),
        ("text,start,end,label,mention\nAna ran,0,2,x,Ana\n", "ends are exclusive"),
        ("text,mention,label\nAna met Ana,Ana,x\n", "in the text 2 times"),
        ("text,label\nAna ran,happy\n", "nothing says where"),
        ("text,start,end,label\nWell, Ana,6,9,x\n", "line 2: it has more cells"),
        ('text,start,end,label\n"Ana,0,3,x\nb,0,1,x\n', "line 2: its quotes"),
        ("tokens,tags\n['a' 'b'],['O' 'B-x']\n", "commas"),
        ("Just some text.\n", "no labels were found"),
        ("nlu:\n- intent: a\n  examples: |\n    - ok\n    - [a]{oops}\n", "line 5"),
        ('{"text": "a", "more": ' + "[" * 150 + "]" * 150 + "}", "nested more than 100"),
        ("[" * 10**6, "nested more than 100"),
        (bytes(range(256)) * 9, "is not text"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_names_its_place_and_cause(tmp_path, content, message):
    with pytest.raises(OadaError, match=message):
        read(saved(tmp_path, content))


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LONGEST_LINE", 10)
    with pytest.raises(OadaError, match="line 2: over 10"):
        list(stream_texts(saved(tmp_path, "short\n" + "x" * 11)))


def test_damaged_files_are_read_or_explained(tmp_path):
    generator = random.Random(0)
    for content in list(FILES.values()) * 25:
        at = generator.randrange(len(content))
        junk = generator.choice(["", '"', "null", "[]", "{}", "\n", ",", "-1", "\t", "|"])
        path = saved(tmp_path, content[:at] + junk + content[at + generator.randrange(12) :])
        for reader in (read, stream_texts):
            try:
                with warnings.catch_warnings(action="ignore", category=OadaWarning):
                    assert all(isinstance(document, Document) for document in reader(path))
            except OadaError as error:
                assert str(path) in str(error)


def random_documents(seed):
    generator = random.Random(seed)
    pieces = ["=1+1", "'-x", "'", '"', ",", ";", "Zoë", "🙏", "大阪", "#", "O", "B-x", "[1]", "|"]
    for number in range(generator.randint(1, 6)):
        words = generator.choices(pieces, k=generator.randint(1, 6))
        edges = [len(" ".join(words[:n])) + (n > 0) for n in range(len(words) + 1)]
        chosen = [sorted(generator.sample(edges, 2)) for _ in range(generator.randint(0, 3))]
        entities = [Entity(s, e - 1, generator.choice(["a b", "-", "人"])) for s, e in chosen]
        yield Document(" ".join(words), tuple(entities), {"id": f"@{number}"})


@pytest.mark.parametrize("to", WRITERS)
def test_what_convert_writes_reads_back(tmp_path, awkward, to):
    sets = [list(random_documents(seed)) for seed in range(150)] + [awkward] * (to != "conll")
    for documents in sets:
        again = read(saved(tmp_path, WRITERS[to](documents)))
        assert essence(again) == essence(documents)
        assert to == "conll" or again == documents


def test_csv_cells_are_never_formulas():
    documents = [document for seed in range(50) for document in random_documents(seed)]
    cells = [cell for row in csv.reader(io.StringIO(WRITERS["csv"](documents))) for cell in row]
    assert "'=1+1" in cells
    assert not any(cell.startswith(tuple("=+-@")) for cell in cells)


def test_unescaped_utf8_is_never_taken_for_a_code_page(tmp_path, awkward):
    for document in awkward:
        assert read(saved(tmp_path, lines({"text": document.text}))) == [Document(document.text)]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.txt",
            "Zoë, hi\r\n\r\n[urgent] {x}\n",
            [("Zoë, hi", {}), ("", {}), ("[urgent] {x}", {})],
        ),
        ("a.txt", "[urgent] help\ntext", [("[urgent] help", {}), ("text", {})]),
        ("a.csv", 'ID;Text\n7;"a;\nb"\n;\n', [("a;\nb", {"ID": "7"})]),
        ("a", '{"id": 7, "text": "a", "entities": [[0, 9]]}\n', [("a", {"id": 7})]),
        ("a.json", array({"text": "a"}, task("b")), [("a", {}), ("b", {"id": 1, "body": "b"})]),
        ("a.txt", FILES["columns"], [(TEXT, {}), (PLAIN, {})]),
        ("a", "Review, please\nThanks", [("Review, please", {}), ("Thanks", {})]),
        ("a", '{"tokens": ["a", "b"]}', [("a b", {"tokens": ["a", "b"]})]),
        ("a.txt", "", []),
    ],
)
def test_text_to_tag(tmp_path, name, content, expected):
    for encoding in ("utf-8", "utf-16", "cp1252"):
        found = stream_texts(saved(tmp_path, content.encode(encoding), name))
        assert [(document.text, document.fields) for document in found] == expected


def test_a_table_with_no_text_column_asks_for_one(tmp_path):
    path = saved(tmp_path, "id,Fault report\n7,It broke\n", "a.csv")
    with pytest.raises(OadaError, match="--column"):
        list(stream_texts(path))
    assert list(stream_texts(path, "fault report")) == [Document("It broke", (), {"id": "7"})]


def test_no_field_is_lost_to_the_output_names(tmp_path):
    table = saved(tmp_path, "text,entities,body\nHi,3,It broke\n", "a.csv")
    assert list(stream_texts(table, "body")) == [
        Document("It broke", (), {"input_text": "Hi", "input_entities": "3"})
    ]
    lines = saved(tmp_path, '{"text": "Hi", "body": "It broke", "entities": []}\n', "a.jsonl")
    assert list(stream_texts(lines, "body")) == [
        Document("It broke", (), {"body": "It broke", "input_text": "Hi"})
    ]


def test_check_finds_each_kind_of_problem():
    texts = ["[Ana |x]ran[.|x]", "[Gr|X]az", "[Ana|x] ran", "[Ana|y] ran", "[\x1b[2J|y]|x]"]
    documents = [*map(marked, texts), Document("a b c", [Entity(0, 3, "x"), Entity(2, 5, "x")])]
    report = describe(documents)
    for expected in ("6 documents, 9 entities", "y: 2", "X, x", "'Ana': x, y", "3 and document 4"):
        assert expected in report
    for expected in ("digit (1)", "edge (2)", "cross another (1)"):
        assert expected in report
    assert "\x1b" not in report
    assert "Nothing looks wrong" in describe([marked(f"[Ana|x] {n}") for n in range(5)])


@pytest.mark.parametrize(
    ("name", "documents", "entities"),
    [
        ("wnut17/train.txt", 3394, 1975),
        ("snips/dev", 700, 1794),
        ("atis/test", 893, 2837),
        ("genia/layouts/layered_test.iob2", 1854, 5474),
    ],
)
def test_real_corpora_have_their_published_counts(name, documents, entities):
    if not (path := data_folder() / name).exists():
        pytest.skip(f"OADA_DATA lacks {name}")
    found = read(path)
    assert (len(found), sum(len(document.entities) for document in found)) == (documents, entities)
