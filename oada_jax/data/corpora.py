"""Corpora by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from oada_jax.data.downloads import corpus_file, data_folder, sources
from oada_jax.data.paws import read_paws, read_small_paws
from oada_jax.data.reading import read
from oada_jax.data.sampling import hold_out, sample_shots, sample_utterances, shuffled
from oada_jax.data.tfds import read_tfds
from oada_jax.document import Document, untagged
from oada_jax.errors import OadaError
from oada_jax.settings import DataSettings

_PAPER_LABELS = {
    "snips": "city country movie_name object_name playlist service year",
    "atis": "airline_code airport_code airport_name city_name fare_basis_code "
    "fromloc.airport_name fromloc.city_name restriction_code",
}


@dataclass(frozen=True)
class Corpus:
    read: Callable[[str], list[Document]]  # From "train", "dev" or "test".
    pretokenized: bool = True
    # From (k, split) to a public few-shot sample, or to None where there is none.
    public_shots: Callable[[int, int], list[Document] | None] = lambda k, split: None
    sample: Callable[[Sequence[Document], int, int], list[Document]] = sample_shots
    scored_parts: Sequence[str] = ("dev", "test")

    def training_set(self, settings: DataSettings) -> list[Document]:
        if settings.k == 0:
            documents = self.read("train")
            count = max(1, round(settings.share * len(documents)))
            chosen = shuffled(len(documents), settings.split)[:count]
            return [documents[at] for at in sorted(chosen)]
        public = self.public_shots(settings.k, settings.split)
        return public or self.sample(self._candidates(), settings.k, settings.split)

    def _candidates(self) -> list[Document]:
        """The training set, where sentences that are also in the test set have no entity to draw.

        They keep their places, on which the other draws depend.
        """
        tested = {document.text for document in self.read("test")}
        return [untagged(d) if d.text in tested else d for d in self.read("train")]

    def unlabelled(self) -> list[str]:
        """The training set's texts, without those that are also in a set that is scored."""
        scored = {document.text for part in self.scored_parts for document in self.read(part)}
        return [document.text for document in self.read("train") if document.text not in scored]

    def evaluation_set(self, settings: DataSettings) -> list[Document]:
        documents = self.read(settings.evaluate_on)
        if not documents:
            raise OadaError(f"The {settings.evaluate_on} set of {settings.corpus} is empty.")
        return hold_out(documents, settings.evaluate_size or len(documents))[1]


def find_corpus(name: str) -> Corpus:
    if name.startswith("tfds:"):
        return Corpus(partial(read_tfds, name.removeprefix("tfds:")))
    if name not in CORPORA:
        raise OadaError(f"data.corpus is {name!r}. Choose from: {', '.join(CORPORA)}, tfds:NAME.")
    return CORPORA[name]


def _conll(part: str) -> list[Document]:
    return read(corpus_file(f"conll2003/{part}.txt"))


def _entlm_shots(k: int, split: int) -> list[Document] | None:
    name = f"conll2003/fewshot/entlm/{k}shot/{split}.txt"
    return read(corpus_file(name)) if name in sources() else None


def _mit_movie(part: str) -> list[Document]:
    """It has no dev set, so a fixed 15% of train is one."""
    if part == "test":
        return read(corpus_file("mit_movie/test.txt"))
    documents = read(corpus_file("mit_movie/train.txt"))
    train, dev = hold_out(documents, round(0.15 * len(documents)))
    return dev if part == "dev" else train


def _genia(part: str) -> list[Document]:
    """Shots come from half of the dev set's abstracts, and the other half is for tuning."""
    if part == "test":
        return read(corpus_file("genia/test.jsonl"))
    sentences = read(corpus_file("genia/dev.jsonl"))
    abstracts = sorted({sentence.fields["doc_id"] for sentence in sentences})
    for_tuning = {abstracts[index] for index in shuffled(len(abstracts), "held out")[::2]}
    return [s for s in sentences if (s.fields["doc_id"] in for_tuning) == (part == "dev")]


def _ace(part: str) -> list[Document]:
    folder = data_folder() / "ace2005"
    paths = sorted(folder.glob(f"*{part}*"))
    if len(paths) > 1:
        names = ", ".join(path.name for path in paths)
        raise OadaError(f"{folder} has several {part} files ({names}). Keep one.")
    if not paths:
        raise OadaError(
            "ACE-2005 is licensed by the LDC (LDC2006T06) and cannot be downloaded.\n"
            f"Save your {part} split as {folder / part}.json (or .jsonl, or .data), "
            "in a layout that docs/data.md lists."
        )
    return read(paths[0])


def _slots(name: str, part: str) -> list[Document]:
    files = [corpus_file(f"{name}/{part}/{file}") for file in ("seq.in", "seq.out", "label")]
    return read(files[0].parent)


def _paper_subset(name: str, part: str) -> list[Document]:
    """The utterances with a label that the paraphrase paper names, without their other labels."""
    wanted = _PAPER_LABELS[name].split()
    kept = (d.with_entities(e for e in d.entities if e.label in wanted) for d in _slots(name, part))
    return [document for document in kept if document.entities]


def _demo(part: str) -> list[Document]:
    return read(Path(__file__).parent / "demo" / f"{part}.jsonl")


CORPORA = {
    "conll2003": Corpus(_conll, public_shots=_entlm_shots),
    "mit_movie": Corpus(_mit_movie),
    "genia": Corpus(_genia),
    "ace2005": Corpus(_ace),
    "wnut17": Corpus(lambda part: read(corpus_file(f"wnut17/{part}.txt"))),
    "snips": Corpus(partial(_slots, "snips")),
    "atis": Corpus(partial(_slots, "atis")),
    "snips_subset": Corpus(partial(_paper_subset, "snips"), sample=sample_utterances),
    "atis_subset": Corpus(partial(_paper_subset, "atis"), sample=sample_utterances),
    "paws": Corpus(read_paws),
    "paws_small": Corpus(read_small_paws),
    "demo": Corpus(_demo, pretokenized=False, scored_parts=("test",)),
}
