"""The commands that train."""

import sys
from pathlib import Path
from typing import Any

from oada_jax.atomic import require_unused
from oada_jax.commands.files import read_names, read_some, write_out
from oada_jax.data.sampling import split_folds
from oada_jax.evaluation.intervals import with_intervals
from oada_jax.runtime import prepare_process
from oada_jax.tagger import Tagger


def fit(file: Path, out: Path, labels: Path | None, **options: Any) -> None:
    documents = read_some(file)
    names = read_names(labels, documents)
    require_unused(out)
    prepare_process()
    Tagger.fit(documents, labels=names, **options).save(out)
    write_out(f"Saved in {out}. Tag text with: oada predict {out} FILE\n")


def crossval(file: Path, folds: int, labels: Path | None, as_json: bool, **options: Any) -> None:
    """Each document is tagged by a model that saw neither it nor anything made from it."""
    documents = read_some(file)
    names, parts = read_names(labels, documents), split_folds(documents, folds)
    prepare_process()
    gold, predictions = [], []
    for number, held_out in enumerate(parts, start=1):
        print(f"Fold {number} of {folds}", file=sys.stderr)
        rest = [document for part in parts if part is not held_out for document in part]
        predictions += Tagger.fit(rest, labels=names, **options).predict(held_out)
        gold += held_out
    scores = with_intervals(gold, predictions)
    write_out((scores.to_json() if as_json else scores.table()) + "\n")
