import functools
import hashlib
import http.server
import threading
import zipfile
from collections import Counter

import pytest

from oada_jax import OadaError, read
from oada_jax.data import downloads
from oada_jax.data.corpora import find_corpus
from oada_jax.settings import DataSettings
from tests.tiny import marked


def size(documents):
    return len(documents), sum(len(document.entities) for document in documents)


@pytest.mark.parametrize(
    ("name", "parts", "expected"),
    [
        ("conll2003", ["dev"], (3250, 5942)),
        ("conll2003", ["test"], (3453, 5648)),
        ("mit_movie", ["train", "dev"], (9775, 21295)),
        ("mit_movie", ["test"], (2443, 5339)),
        ("genia", ["train", "dev"], (1765, 4714)),
        ("genia", ["test"], (1732, 5119)),
    ],
)
def test_published_counts(corpora, name, parts, expected):
    assert size([d for part in parts for d in find_corpus(name).read(part)]) == expected


def test_real_files_in_ace_layouts(corpora):
    assert size(read(corpora / "genia/layouts/lu_roth_test.data")) == (1855, 5596)
    assert size(read(corpora / "genia/layouts/locate_and_label_test.json")) == (1854, 5506)


@pytest.mark.parametrize("k", [5, 10, 20, 50])
def test_conll_shots_are_entlms(corpora, k):
    shots = find_corpus("conll2003").training_set(DataSettings(k=k, split=2))
    counts = Counter(entity.label for shot in shots for entity in shot.entities)
    assert counts == dict.fromkeys(["LOC", "MISC", "ORG", "PER"], k)


def test_shots_never_come_from_tuning_data(corpora):
    genia, movies = find_corpus("genia"), find_corpus("mit_movie")
    train, dev = ({d.fields["doc_id"] for d in genia.read(part)} for part in ("train", "dev"))
    assert (len(train), len(dev), train & dev) == (99, 100, set())
    assert len(movies.read("dev")) == 1466


def test_pinned_checksums_are_those_of_the_real_files(corpora):
    for name, source in downloads.sources().items():
        if not name.endswith(".tar.gz"):  # PAWS's training set, which is seldom at hand.
            assert hashlib.sha256((corpora / name).read_bytes()).hexdigest() == source.sha256


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("OADA_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "served.txt").write_text("Ana B-PER\n")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def pin(monkeypatch, url, content):
    source = downloads.Source(hashlib.sha256(content).hexdigest(), url)
    monkeypatch.setattr(downloads, "sources", lambda: {"conll2003/test.txt": source})


def test_a_missing_file_is_downloaded(data, server, monkeypatch):
    pin(monkeypatch, f"{server}/served.txt", b"Ana B-PER\n")
    assert find_corpus("conll2003").read("test") == [marked("[Ana|PER]")]
    assert (data / "conll2003/test.txt").is_file()


@pytest.mark.parametrize(("name", "cause"), [("served.txt", "checksum"), ("absent", "HTTPError")])
def test_a_failed_download_says_which_file_to_put_where(data, server, monkeypatch, name, cause):
    pin(monkeypatch, f"{server}/{name}", b"something else")
    with pytest.raises(OadaError, match=cause) as raised:
        find_corpus("conll2003").read("test")
    assert f"{server}/{name}" in str(raised.value)
    assert str(data / "conll2003/test.txt") in str(raised.value)
    assert not list((data / "conll2003").iterdir())


def test_ace_is_read_from_the_users_copy(data):
    with pytest.raises(OadaError, match=f"{data}/ace2005/train.json"):
        find_corpus("ace2005").read("train")
    (data / "ace2005").mkdir(parents=True)
    (data / "ace2005/ace05.train.data").write_text("his team\n0,1 PER|0,2 ORG\n")
    assert find_corpus("ace2005").read("train") == [marked("[[his|PER] team|ORG]")]


def test_tfds_conll2003_through_its_real_builder(data):
    (data / "tfds/downloads/manual").mkdir(parents=True)
    with zipfile.ZipFile(data / "tfds/downloads/manual/conll2003.zip", "w") as archive:
        for name, city in [("train", "Graz"), ("valid", "Oslo"), ("test", "Lima")]:
            rows = ["-DOCSTART- -X- -X- O", "", "Ana NNP B-NP B-PER", "Lee NNP I-NP I-PER"]
            rows += ["left VBD B-VP O", f"{city} NNP B-NP B-LOC", "", ""]
            archive.writestr(f"{name}.txt", "\n".join(rows))
    corpus = find_corpus("tfds:conll2003")
    for part, city in [("train", "Graz"), ("dev", "Oslo"), ("test", "Lima")]:
        assert corpus.read(part) == [marked(f"[Ana Lee|PER] left [{city}|LOC]")]


def test_tfds_downloads_or_says_which_file_to_put_where(data, server, monkeypatch, tmp_path):
    monkeypatch.setattr("tensorflow_datasets.text.conll2002.conll2002._URL", f"{server}/")
    with pytest.raises(OadaError, match=f"{data}/tfds/downloads/manual/ned"):
        find_corpus("tfds:conll2002/nl").read("test")
    for part in ("train", "testa", "testb"):
        (tmp_path / f"ned.{part}").write_text("in Prep O\nGent N B-LOC\n")
    assert find_corpus("tfds:conll2002/nl").read("test") == [marked("in [Gent|LOC]")]


@pytest.mark.parametrize(
    ("name", "message"), [("squad", "no tokens"), ("no_such_set", "not found")]
)
def test_a_tfds_name_that_is_no_tagging_corpus_is_explained(data, name, message):
    with pytest.raises(OadaError, match=message):
        find_corpus(f"tfds:{name}").read("train")
