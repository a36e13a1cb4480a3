"""The `oada` command, on a tiny stored model that has its few sentences by heart."""

import json
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import huggingface_hub
import pytest

from oada_jax import Document, OadaError, Tagger, cli, read
from oada_jax.cli import main
from oada_jax.commands import streaming, tagging, training
from oada_jax.data.jsonl import to_jsonl
from oada_jax.recipes import student
from tests.tiny import marked

FIXTURES = Path(__file__).parent / "fixtures"
MODEL, LESSONS = FIXTURES / "model_v1", FIXTURES / "model_v1.jsonl"


@pytest.fixture
def oada(capsys, monkeypatch):
    for module in (tagging, training):  # It would change the whole test process.
        monkeypatch.setattr(module, "prepare_process", lambda: None)

    def run(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        output = capsys.readouterr()
        return output.err if status else output.out

    return run


def parsed(output, tmp_path):
    (tmp_path / "parsed.jsonl").write_text(output)
    return read(tmp_path / "parsed.jsonl")


def test_a_model_stored_in_format_1_still_tags():
    lessons = read(LESSONS)
    assert Tagger.load(MODEL).predict(lessons) == lessons
    assert sum(len(lesson.entities) for lesson in lessons) == 7


def test_a_hub_id_loads_and_a_missing_folder_asks_no_hub(monkeypatch):
    asked = []
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda n, **_: asked.append(n) or MODEL
    )
    assert Tagger.load("owner/tagger").labels == Tagger.load(MODEL).labels
    for name in ("absent", "tests/absent", "a/b/c"):
        with pytest.raises(OadaError, match="no model folder"):
            Tagger.load(name)
    assert asked == ["owner/tagger"]


def test_file_commands_start_without_jax(tmp_path):
    program = "import sys, oada_jax.cli as c; c.main(sys.argv[1:]); assert 'jax' not in sys.modules"
    command = [sys.executable, "-c", program, "check", LESSONS]
    assert "7 entities" in subprocess.check_output(command, text=True, cwd=FIXTURES.parent.parent)


def test_convert_and_augment(oada, tmp_path):
    out = tmp_path / "a.csv"
    oada("convert", LESSONS, "--out", out)
    assert parsed(oada("convert", out), tmp_path) == read(LESSONS)
    assert "already exists" in oada("convert", LESSONS, "--out", out, status=1)
    assert "Leeds\tB-place" in oada("convert", LESSONS, "--to", "conll")

    (names := tmp_path / "names.json").write_text('{"place": "city"}')
    first, *rest = parsed(
        oada("augment", LESSONS, "--with", "permutation", "--labels", names), tmp_path
    )
    assert len(rest) + 1 == 6 * len(read(LESSONS))
    assert first.fields["instruction"] == "date person city:"
    assert [entity["start"] for entity in first.fields["target"]] == [15, 0]
    both = parsed(oada("augment", LESSONS, "--with", "entities,tokens", "--copies", 1), tmp_path)
    assert both[: len(read(LESSONS))] == read(LESSONS)
    assert {d.fields["augmenter"] for d in both[len(read(LESSONS)) :]} == {"entities", "tokens"}
    assert "Choose from: permutation" in oada("augment", LESSONS, "--with", "token", status=1)
    names.write_text('{"Place": "city"}')
    assert "names Place" in oada(
        "fit", LESSONS, "--out", tmp_path / "m", "--labels", names, status=1
    )


def test_predict_keeps_order_and_fields_and_obeys_the_threshold(oada, tmp_path, awkward):
    assert parsed(oada("predict", MODEL, LESSONS), tmp_path) == read(LESSONS)
    (source := tmp_path / "awkward.jsonl").write_text(to_jsonl(awkward))
    every, sure = (
        parsed(oada("predict", MODEL, source, "--threshold", t), tmp_path) for t in (0, 0.8)
    )
    assert [(d.text, d.fields) for d in every] == [(d.text, d.fields) for d in awkward]
    assert (
        sure == [d.with_entities(e for e in d.entities if e.score >= 0.8) for d in every] != every
    )


def test_an_interrupt_while_jax_is_imported_leaves_no_traceback(oada, monkeypatch):
    monkeypatch.setattr(cli, "import_module", lambda _: signal.default_int_handler(0, None))
    assert oada("check", LESSONS, status=130) == "interrupted\n"


def test_an_interrupted_output_is_continued_and_nothing_else_is_touched(oada, tmp_path):
    out = tmp_path / "out.jsonl"
    oada("predict", MODEL, LESSONS, "--out", out)
    first, second, *_ = out.read_text().splitlines(keepends=True)
    kept = json.dumps(json.loads(first) | {"entities": []}) + "\n"  # Shows that it is not redone.
    out.write_text(kept + second[:20])
    oada("predict", MODEL, LESSONS, "--out", out)
    assert read(out) == [read(LESSONS)[0].with_entities(()), *read(LESSONS)[1:]]

    before, mine = out.read_bytes(), Path(shutil.copy(LESSONS, tmp_path / "mine.jsonl"))
    (other := tmp_path / "other.txt").write_text("Something else")
    assert "other input" in oada("predict", MODEL, other, "--out", out, status=1)
    assert "threshold" in oada("predict", MODEL, LESSONS, "--out", out, "--threshold", 1, status=1)
    assert "not from this model" in oada("predict", MODEL, mine, "--out", mine, status=1)
    assert (out.read_bytes(), mine.read_bytes()) == (before, LESSONS.read_bytes())


def test_batches_are_bounded_do_not_wait_for_a_slow_source_and_pass_its_errors_on(monkeypatch):
    monkeypatch.setattr(streaming, "_BATCH_TEXTS", 100)
    answered = threading.Event()

    def source():
        yield from (Document(str(n)) for n in range(250))
        assert answered.wait(30)
        raise OadaError("line 251")

    seen = []
    with pytest.raises(OadaError, match="line 251"):
        for batch in streaming.batches(source()):
            assert len(batch) <= (100 if seen else 1)
            seen += [int(document.text) for document in batch]
            if len(seen) == 250:
                answered.set()
    assert seen == list(range(250))


def test_standard_input_is_answered_a_line_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    command = [sys.executable, "-m", "oada_jax.cli", "predict", MODEL, "-"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, cwd=FIXTURES.parent.parent) as process:
        for lesson in read(LESSONS)[:3]:
            process.stdin.write(f"{lesson.text}\n".encode())
            process.stdin.flush()
            (answer,) = parsed(process.stdout.readline().decode(), tmp_path)
            assert answer.entities == lesson.entities
    assert process.returncode == 0


def test_evaluate_and_suggest(oada, tmp_path):
    gold = [*read(LESSONS)[:3], marked("[Nothing|date] to report.")]
    (file := tmp_path / "gold.jsonl").write_text(to_jsonl(gold))
    for _ in range(2):  # A report may replace a report.
        printed = oada("evaluate", MODEL, file, "--json", "--report", tmp_path / "page.html")
    scores = json.loads(printed)
    assert (scores["precision"], scores["recall"]) == (100, 87.5)
    assert scores["f1_interval"][0] < scores["f1"] < scores["f1_interval"][1]
    assert "missed: 1" in (tmp_path / "page.html").read_text()
    assert "<polyline" in (tmp_path / "page.html").read_text()
    assert "already exists" in oada("evaluate", MODEL, file, "--report", file, status=1)
    assert len(parsed(oada("suggest", MODEL, file, "-n", 2), tmp_path)) == 2


def test_fit_takes_80_labels_in_any_script_and_saves_a_model_that_tags(oada, tiny, tmp_path):
    labels = ["人名", "Größe (cm)", "a, b", *(f"kind {number}" for number in range(77))]
    (file := tmp_path / "a.jsonl").write_text(to_jsonl(marked(f"[A|{x}] b") for x in labels))
    oada("fit", file, "--out", tmp_path / "model", "--backbone", tiny("t5"), "--steps", 2)
    tagger = Tagger.load(tmp_path / "model")
    assert tagger.labels == tuple(sorted(labels))
    assert tagger.predict("A", end_penalty=100).entities[0].label in labels
    card = (tmp_path / "model/README.md").read_text(encoding="utf-8")
    assert "Größe (cm): größe cm, 1" in card
    assert str(tmp_path.parent) not in card
    assert "already exists" in oada("fit", file, "--out", tmp_path / "model", status=1)

    file.write_text(to_jsonl(marked(f"[A|{number}]") for number in range(251)))
    assert "the limit is 250" in oada("fit", file, "--out", tmp_path / "other", status=1)


def test_crossval_tags_each_document_with_a_model_that_did_not_see_it(oada, monkeypatch):
    stored, seen = Tagger.load(MODEL), []
    monkeypatch.setattr(Tagger, "fit", lambda documents, **_: seen.append(documents) or stored)
    assert json.loads(oada("crossval", LESSONS, "--folds", 2, "--json"))["correct"] == 7
    assert [len(documents) for documents in seen] == [2, 2]
    assert {*seen[0], *seen[1]} == set(read(LESSONS))


@pytest.mark.filterwarnings("ignore:The model has not learned")
def test_fit_teaches_a_student_of_the_chosen_depth(oada, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(student, "FEWEST_WORDS", 10)
    (inbox := tmp_path / "inbox.txt").write_text("".join(f"To Leeds {n}\n" for n in range(8)))
    fit = ("fit", LESSONS, "--out", tmp_path / "model", "--backbone", tiny("bert"), "--steps", 2)
    assert "needs unlabelled text" in oada(*fit, "--student-layers", 1, status=1)
    oada(*fit, "--student-layers", 1, "--unlabelled", inbox)
    tagger = Tagger.load(tmp_path / "model")
    assert (tagger.scheme.architecture.encoder_layers, tagger.history["unlabelled"]) == (1, 8)
