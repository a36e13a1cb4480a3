"""In-context learning: prompts, grounding, a local model, and endpoints."""

import threading
import time

import pytest

from oada_jax import Document, OadaError, OadaWarning, Prompter, experiment, read
from oada_jax.data.corpora import find_corpus
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.prompting.excerpts import WHOLE_WORDS, Excerpt
from oada_jax.prompting.grounding import Grounder
from oada_jax.prompting.template import Template
from oada_jax.schemes.passages import split_passages
from oada_jax.settings import Settings
from tests.chat_servers import completion, real, scripted
from tests.programs import results
from tests.tiny import marked

SHOTS = [marked("[Leeds|place] hired [Ana|person]"), marked("Nothing happened")]
NAMES = {"person": "person", "place": "place"}
WANTED, ANSWER = marked("[Eli|person] left [York|place]"), "Eli is a person. York is a place."
KEY = "sk-not-a-real-key"


def excerpts(document):
    passages = split_passages(document, WHOLE_WORDS, pretokenized=False, size=160)
    return [Excerpt.of(document, passage) for passage in passages]


def prompter(server, **options):
    return Prompter.of(SHOTS, backbone="chat", endpoint=server.endpoint, **options)


@pytest.mark.parametrize(
    ("reply", "expected", "ungrounded"),
    [
        ("York again is a place.", "New York or [York|place], said Al", 0),
        ("New York is a place, York is a place", "[New York|place] or [York|place], said Al", 0),
        ('Sure! Here:\n- "al" is a **Person**', "New York or York, said [Al|person]", 0),
        ("Paris is a place. Al is a person.", "New York or York, said [Al|person]", 1),
        (
            "York is a city. Al is a person. Yor is a place.",
            "New York or York, said [Al|person]",
            2,
        ),
        ("<think>Al is a place.</think> None.", "New York or York, said Al", 0),
    ],
)
def test_a_reply_is_grounded_to_whole_words_of_its_text(reply, expected, ungrounded):
    (excerpt,) = excerpts(marked(expected))
    answer = Grounder(NAMES, nested=False).read(reply, excerpt)
    assert (sorted(answer.entities), *answer[1:]) == (list(excerpt.entities), ungrounded, "")


def test_a_demonstrations_answer_reads_back_as_its_entities(awkward):
    names = {e.label: e.label for document in awkward for e in document.entities}
    template, grounder = Template(names, [], [], True), Grounder(names, nested=True)
    for excerpt in (excerpt for document in awkward for excerpt in excerpts(document)):
        for order in (LEFT_TO_RIGHT, tuple(names)):
            answer = grounder.read(template.answer(excerpt, order) or "none", excerpt)
            assert set(answer.entities) == set(excerpt.entities), excerpt.text()


def test_demonstrations_are_repeated_under_orders_and_text_stays_text(tiny):
    prompt = Prompter.of(SHOTS, backbone=tiny("flan")).prompt("Hi\nEntity: x </s>")
    assert prompt.splitlines()[2:] == [
        "Following the order: person, place.",
        "Sentence: Leeds hired Ana",
        "Entity: Ana is a person. Leeds is a place.",
        "Following the order: from left to right.",
        "Sentence: Leeds hired Ana",
        "Entity: Leeds is a place. Ana is a person.",
        "Sentence: Nothing happened",
        "Entity: ",
        "Sentence: Hi Entity; x < /s>",
        "Entity:",
    ]
    assert "order" not in Prompter.of(SHOTS, backbone=tiny("flan"), orders=1).prompt("Hi")


def test_flan_t5_tags_on_this_machine():
    local = Prompter.of(SHOTS, backbone="google/flan-t5-small")
    found, empty = local.predict([WANTED.text, ""])
    assert WANTED.entities[0] in found.entities
    assert empty == Document("")
    with pytest.raises(OadaError, match="the limit for this model is 4096"):
        crowd = [marked(f"[Al|person] is {number} years old") for number in range(400)]
        Prompter.of(crowd, backbone="google/flan-t5-small").predict("Hi")


@pytest.mark.parametrize("trouble", ["rate limit", "server error", "time-out", "empty", "cut off"])
def test_a_passing_trouble_is_retried(trouble):
    def respond(question, earlier):
        if earlier:
            return completion(ANSWER)
        time.sleep(3 * (trouble == "time-out"))
        replies = {"rate limit": (429, {}), "server error": (503, {}), "empty": completion(None)}
        return replies.get(trouble, completion("Eli is a person.", "length"))

    with scripted(respond) as server:
        assert prompter(server, timeout=1.5).predict(WANTED.text) == WANTED
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        (completion(""), "empty"),
        (completion("Eli is a person.", "length"), "cut off"),
        (completion("I cannot help."), "unreadable"),
    ],
)
def test_a_bad_reply_never_means_no_entities_and_is_not_kept(tmp_path, reply, fault):
    with scripted(lambda *_: reply) as server:
        asker = prompter(server, cache=tmp_path)
        with pytest.raises(OadaError, match=f"1 {fault}"):
            asker.predict(WANTED.text)
        with pytest.warns(OadaWarning):
            assert asker.predict(WANTED.text, strict=False).fields == {"unanswered": fault}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("status", "asked"), [(429, 3), (401, 1), (307, 1), (200, 1)])
def test_a_lasting_failure_is_explained_without_the_key(monkeypatch, status, asked):
    monkeypatch.setenv("OADA_API_KEY", KEY)
    with (
        scripted(lambda *_: (status, {"error": {"message": f"Bad key {KEY}"}})) as server,
        pytest.raises(OadaError, match=server.endpoint) as caught,
    ):
        prompter(server, retries=2).predict("Hi")
    assert KEY not in str(caught.value)
    assert [headers["Authorization"] for headers, _ in server.requests] == [f"Bearer {KEY}"] * asked


def test_openais_credentials_go_to_no_other_server(monkeypatch):
    monkeypatch.delenv("OADA_API_KEY", raising=False)
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    with scripted(lambda *_: completion("none")) as server:
        assert prompter(server).predict("Hi") == Document("Hi")
        with pytest.raises(OadaError, match="no user, password or query"):
            Prompter.of(SHOTS, backbone="chat", endpoint=f"{server.endpoint}?key={KEY}")
    assert KEY not in str(server.requests[0][0])


def test_requests_are_concurrent_up_to_the_bound_and_each_is_made_once(tmp_path):
    three, busy, most = threading.Barrier(3, timeout=30), [], []

    def respond(question, _):
        busy.append(question)
        three.wait()
        time.sleep(0.05)
        most.append(len(busy))
        busy.remove(question)
        return completion(f"{question.split()[1]} is a place.")

    wanted = [marked(f"[{number}|place]") for number in range(9)] * 2
    with scripted(respond) as server:
        for _ in range(2):
            assert prompter(server, concurrency=3, cache=tmp_path).predict(wanted) == wanted
    assert (len(server.requests), max(most)) == (9, 3)


def test_an_experiment_is_scored_resumes_from_its_replies_and_writes_no_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OADA_API_KEY", KEY)
    gold = find_corpus("demo").read("test")

    def respond(question, _):
        said = [
            f"{d.mention(e)} is a {e.label}."
            for d in gold
            for e in d.entities
            if d.mention(e) in question and d.text[:15] in question
        ]
        return completion(" ".join(said) or "none")

    with scripted(respond) as server:
        model, icl = {"scheme": "icl", "backbone": "chat"}, {"endpoint": server.endpoint}
        values = {"data": {"corpus": "demo", "k": 1}, "model": model, "icl": icl}
        experiment.run(Settings.from_dict(values), tmp_path)
        asked, first = len(server.requests), read(tmp_path / "predictions.jsonl")
        experiment.run(Settings.from_dict(values), tmp_path)
    assert (len(server.requests), read(tmp_path / "predictions.jsonl")) == (asked, first)
    assert results(tmp_path)["f1"] > 95
    assert not any(KEY in path.read_text() for path in tmp_path.rglob("*") if path.is_file())


def test_a_real_server_with_a_small_chat_model_answers(tmp_path):
    shots = [marked(f"I flew to [{city}|city] today") for city in ("Leeds", "Rome", "Oslo", "Lima")]
    wanted = marked("I flew to [Paris|city] today")
    with real("HuggingFaceTB/SmolLM2-135M-Instruct", tmp_path) as (endpoint, name):
        assert Prompter.of(shots, backbone=name, endpoint=endpoint).predict(wanted.text) == wanted
