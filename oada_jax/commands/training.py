"""The commands that train."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from oada_jax.atomic import require_unused
from oada_jax.commands.files import read_names, read_some, scores_report, write_out
from oada_jax.data.sampling import split_folds
from oada_jax.data.texts import stream_texts
from oada_jax.document import Document
from oada_jax.evaluation.intervals import with_intervals
from oada_jax.runtime import prepare_process
from oada_jax.tagger import Tagger


def fit(file: Path, out: Path, **options: Any) -> None:
    documents = read_some(file)
    require_unused(out)
    options = _with_files_read(documents, **options)
    prepare_process()
    Tagger.fit(documents, **options).save(out)
    write_out(f"Saved in {out}. Tag text with: oada predict {out} FILE\n")


def crossval(file: Path, folds: int, as_json: bool, **options: Any) -> None:
    """Each document is tagged by a model that saw neither it nor anything made from it."""
    documents = read_some(file)
    options, parts = _with_files_read(documents, **options), split_folds(documents, folds)
    if options["unlabelled"] is not None:
        scored = {document.text for document in documents}
        options["unlabelled"] = [text for text in options["unlabelled"] if text not in scored]
    prepare_process()
    gold, predictions = [], []
    for number, held_out in enumerate(parts, start=1):
        print(f"Fold {number} of {folds}", file=sys.stderr)
        rest = [document for part in parts if part is not held_out for document in part]
        predictions += Tagger.fit(rest, **options).predict(held_out)
        gold += held_out
    write_out(scores_report(gold, predictions, with_intervals(gold, predictions), as_json))


def _with_files_read(
    documents: Sequence[Document],
    labels: Path | None,
    unlabelled: Path | None,
    column: str | None,
    **options: Any,
) -> dict[str, Any]:
    texts = unlabelled and [document.text for document in stream_texts(unlabelled, column)]
    return {**options, "labels": read_names(labels, documents), "unlabelled": texts}
