"""The commands that use a trained model."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from oada_jax.atomic import require_unused, write_atomically
from oada_jax.commands.files import read_some, require_new, scores_report, write_out
from oada_jax.commands.streaming import batches, continued
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.texts import stream_texts
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.evaluation.intervals import with_intervals
from oada_jax.evaluation.report import is_report, report_page
from oada_jax.evaluation.suggestions import most_informative
from oada_jax.model_folder import find_model
from oada_jax.progress import TextBar
from oada_jax.runtime import prepare_process
from oada_jax.tagger import Tagger


def predict(
    model: str, file: Path, column: str | None, threshold: float | None, out: Path | None
) -> None:
    if out and out.suffix.lower() in (".csv", ".conll"):
        raise OadaError(
            "Predictions are JSON Lines. Write them to a .jsonl file, and then run: "
            f"oada convert FILE --out {out}"
        )
    folder, texts = find_model(model), _opened(file, column)
    tagger = _load(folder, threshold)
    with ExitStack() as stack:
        done = 0
        write: Callable[[str], None] = write_out
        if out:
            job = f"{_fingerprint(folder)} threshold {tagger.settings.threshold}"
            done, write = stack.enter_context(continued(out, job, texts))
        for batch in _tagged(tagger, texts, file, column, done=done):
            write(to_jsonl(batch))


def evaluate(
    model: str, file: Path, threshold: float | None, as_json: bool, report: Path | None
) -> None:
    gold = read_some(file)
    if not any(document.entities for document in gold):
        raise OadaError(f"{file} has no entities to score against.")
    if report and not is_report(report):
        require_new(report)
    tagger = _load(model, threshold)
    with TextBar(len(gold)) as bar:
        predictions = tagger.predict(gold, progress=bar.update)
    scores = with_intervals(gold, predictions)
    write_out(scores_report(gold, predictions, scores, as_json))
    if report:
        losses = tagger.history.get("losses", ())
        write_atomically(report, report_page(file.name, gold, predictions, scores, losses))


def suggest(model: str, file: Path, column: str | None, count: int, out: Path | None) -> None:
    require_new(out)
    texts = _opened(file, column)
    tagger = _load(model, threshold=0.0)  # The doubtful entities are the point.
    tagged = chain.from_iterable(_tagged(tagger, texts, file, column))
    write_out(to_jsonl(most_informative(tagged, count)), out)


def export(model: str, out: Path) -> None:
    require_unused(out)
    Tagger.load(model, dtype="float32").export(out)
    write_out(f"Saved in {out}. Its README.md shows how to use it.\n")


def _load(model: str | Path, threshold: float | None) -> Tagger:
    prepare_process()
    tagger = Tagger.load(model)
    if threshold is not None:
        tagger.settings = replace(tagger.settings, threshold=threshold)
    return tagger


def _opened(file: Path, column: str | None) -> Iterator[Document]:
    """Reads the first text now, so that a wrong file is reported before the model loads."""
    texts = stream_texts(file, column)
    return chain(list(islice(texts, 1)), texts)


def _tagged(
    tagger: Tagger, texts: Iterator[Document], file: Path, column: str | None, *, done: int = 0
) -> Iterator[list[Document]]:
    with TextBar() as bar:
        for batch in batches(texts):
            yield tagger.predict(batch, progress=bar.update)
            # Counted only now, so as not to hold up the first result. It finds bad lines early too.
            if bar.total is None and file.is_file():
                bar.total = sum(1 for _ in stream_texts(file, column)) - done


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256((folder / "tagger.json").read_bytes())
    for path in sorted(folder.rglob("*.safetensors")):
        with path.open("rb") as weights:
            hashlib.file_digest(weights, lambda: digest)
    return digest.hexdigest()
