"""Intervals, kinds of error, folds, suggestions and the report."""

import random
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.stats import bootstrap

from oada_jax import Document, Entity, OadaError
from oada_jax.data.sampling import split_folds
from oada_jax.evaluation.intervals import with_intervals
from oada_jax.evaluation.mistakes import outcomes
from oada_jax.evaluation.report import highlighted, report_page
from oada_jax.evaluation.scores import score
from oada_jax.evaluation.suggestions import most_informative
from tests.tiny import marked


def scattered(generator, text="<b>&x</b> y"):
    spans = [
        sorted(generator.sample(range(len(text) + 1), 2)) for _ in range(generator.randrange(5))
    ]
    return Document(text, [Entity(*span, generator.choice(["a", "<i>"])) for span in spans])


def test_intervals_agree_with_scipy():
    generator = random.Random(0)
    gold = [scattered(generator) for _ in range(60)]
    guesses = [truth if generator.random() < 0.6 else scattered(generator) for truth in gold]
    scores = with_intervals(gold, guesses)

    for ours, pick in (
        (scores.micro, lambda s: s.micro),
        (scores.per_label["a"], lambda s: s.per_label["a"]),
    ):

        def f1(rows, pick=pick):
            return pick(score([gold[row] for row in rows], [guesses[row] for row in rows])).f1

        expected = bootstrap([np.arange(60)], f1, n_resamples=1500, method="percentile", rng=0)
        np.testing.assert_allclose(ours.f1_interval, expected.confidence_interval, atol=1.5)


def test_each_kind_of_error():
    gold = marked("[a|x] [b|x] [c d|x] [e f|x] [g|x] h")
    guess = marked("[a|x] [b|y] [c|x] d e [f|y] g [h|x]")
    assert [(o.kind, gold.mention(o.gold or o.predicted)) for o in outcomes(gold, guess)] == [
        ("correct", "a"),
        ("wrong label", "b"),
        ("wrong edges", "c d"),
        ("wrong label and edges", "e f"),
        ("missed", "g"),
        ("spurious", "h"),
    ]


class Page(HTMLParser):
    """The tags, the text outside labels, and how many marks cover each of its characters."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.open, self.text, self.depths = set(), Counter(), "", []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)
        self.open[tag] += 1

    def handle_endtag(self, tag):
        self.open[tag] -= 1

    def handle_data(self, data):
        if not self.open["small"]:
            self.text += data
            self.depths += [self.open["mark"]] * len(data)


def test_marks_cover_nested_and_crossing_entities_and_text_stays_text():
    generator = random.Random(0)
    documents = [scattered(generator) for _ in range(200)]
    for document in documents:
        page = Page(highlighted(document, (), {"a": 0, "<i>": 1}))
        assert page.text == document.text
        covering = [sum(e.start <= at < e.end for e in document.entities) for at in range(11)]
        assert page.depths == covering
        assert not +page.open
    scores = with_intervals(documents, documents[::-1])
    page = Page(report_page("<script>", documents, documents[::-1], scores, [2.0, 1.0]))
    assert {"svg", "table", "q"} <= page.tags
    assert not {"b", "i", "script"} & page.tags


def test_folds_are_even_and_keep_copies_and_documents_together():
    copies = [Document(f"Text {n % 10}" + " " * (n // 10)) for n in range(20)]
    sentences = [Document(f"s{n}", (), {"doc_id": n // 2}) for n in range(20)]
    folds = split_folds(copies + sentences, 4)
    assert [len(fold) for fold in folds] == [10] * 4
    for fold in folds:
        assert set(Counter(d.fields.get("doc_id", d.text.strip()) for d in fold).values()) == {2}
    with pytest.raises(OadaError, match="there are 10"):
        split_folds(copies, 11)


def test_suggestions_are_uncertain_and_varied():
    def tagged(text, certainty):
        return Document(text, [Entity(0, 3, "x", certainty)])

    pool = [tagged(f"Ana won {n} points", 0.2) for n in [*range(8), 0]] + [Document(" ")]
    pool += [tagged("Eli is quite sure", 0.99), tagged("Fay may be one too", 0.5)]
    texts = [document.text for document in most_informative(pool, 3)]
    assert texts == ["Ana won 0 points", "Fay may be one too", "Eli is quite sure"]
    assert len(most_informative(pool, 99)) == 10


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_shows_the_report_and_runs_none_of_the_users_text(tmp_path, awkward):
    planted = Document("<script>document.body.replaceChildren()</script><img src=x>")
    gold = [planted, *awkward]
    page = report_page("a.jsonl", gold, gold, with_intervals(gold, gold), [2.0, 1.0])
    (path := tmp_path / "page.html").write_text(page, encoding="utf-8")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    offline += ["--disable-quic", "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", *offline]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", path.as_uri()]
    shown = Page(subprocess.check_output(command, timeout=120).decode())
    assert planted.text in shown.text
    assert "The University of Tartu library opened." in shown.text
    assert max(shown.depths) == 2
    assert not {"script", "img"} & shown.tags
