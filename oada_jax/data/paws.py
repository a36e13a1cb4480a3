"""PAWS-Wiki's paraphrases, as Documents whose field `paraphrase` is the other sentence."""

import csv
import tarfile
from collections.abc import Iterable, Mapping
from typing import Any

from oada_jax.data.downloads import corpus_file, data_folder
from oada_jax.data.files import located, read_lines
from oada_jax.data.sampling import hold_out
from oada_jax.document import Document

_HELD_OUT = 100


def read_paws(part: str) -> list[Document]:
    """From `paws/PART.tsv` if it is there, and otherwise from the official archive."""
    if (path := data_folder() / f"paws/{part}.tsv").is_file() or part != "train":
        path = corpus_file(f"paws/{part}.tsv")
        with located(path):
            return _from_table(read_lines(path))
    path = corpus_file("paws/paws_wiki_labeled_final.tar.gz")
    with located(path), tarfile.open(path) as archive:
        table = archive.extractfile("final/train.tsv")
        return _from_table(line.decode() for line in table or ())


def read_small_paws(part: str) -> list[Document]:
    """The dev and test pairs are the training set, less a few that are held out for both."""
    train, held_out = hold_out(read_paws("dev") + read_paws("test"), _HELD_OUT)
    return train if part == "train" else held_out


def paraphrase_pairs(rows: Iterable[Mapping[str, Any]]) -> list[Document]:
    return [
        Document(row["sentence1"], fields={"paraphrase": row["sentence2"]})
        for row in rows
        if str(row["label"]) == "1"
    ]


def _from_table(lines: Iterable[str]) -> list[Document]:
    return paraphrase_pairs(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
