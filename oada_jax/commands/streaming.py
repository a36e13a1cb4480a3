"""Tagging in bounded memory: batches as the input arrives, and an output that can be continued."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

from filelock import FileLock, Timeout

from oada_jax.data.jsonl import to_jsonl
from oada_jax.document import Document
from oada_jax.errors import OadaError

# Each batch ends with the pools draining, which costs about as much as 400 sentences.
_BATCH_TEXTS, _BATCH_CHARACTERS = 8192, 1_000_000
_READ_AHEAD, _PATIENCE_SECONDS = 64, 0.1


def batches(texts: Iterator[Document]) -> Iterator[list[Document]]:
    """The first text alone; then as many as fit, without waiting long for a pipe that is slow."""
    queue: Queue[Document | Exception | None] = Queue(_READ_AHEAD)

    def read() -> None:
        try:
            for text in texts:
                queue.put(text)
            queue.put(None)
        except Exception as error:
            queue.put(error)

    Thread(target=read, daemon=True).start()
    batch: list[Document] = []
    characters, most = 0, 1
    while True:
        try:
            item = queue.get(timeout=_PATIENCE_SECONDS if batch else None)
        except Empty:
            most = 0
        else:
            if not isinstance(item, Document):
                break
            batch.append(item)
            characters += len(item.text)
        if len(batch) >= most or characters >= _BATCH_CHARACTERS:
            yield batch
            batch, characters, most = [], 0, _BATCH_TEXTS
    if batch:
        yield batch
    if item:
        raise item


@contextmanager
def continued(
    out: Path, job: str, texts: Iterator[Document]
) -> Iterator[tuple[int, Callable[[str], None]]]:
    """Takes from `texts` those that `out` already has. Gives their number, and a way to add more.

    A hidden file beside it records the `job`, so that another model's lines are never continued.
    """
    marker = out.with_name(f".{out.name}.job")
    try:
        lock = FileLock(marker.with_suffix(".lock")).acquire(blocking=False)
    except Timeout as error:
        raise OadaError(f"Another run is writing {out}.") from error
    advice = "Choose another --out, or remove it first."
    with lock, out.open("a+b") as file:
        if file.tell() and not (marker.is_file() and marker.read_text() == job):
            raise OadaError(f"{out} is not from this model and threshold. {advice}")
        marker.write_text(job)
        file.seek(0)
        done = size = 0
        for line in file:
            if line.endswith(b"\n"):  # Otherwise the interruption cut it.
                if not _is_prediction_for(line, next(texts, None)):
                    raise OadaError(f"{out}, line {done + 1}: it is from other input. {advice}")
                done, size = done + 1, size + len(line)
        file.truncate(size)

        def write(lines: str) -> None:
            file.write(lines.encode())
            file.flush()

        yield done, write


def _is_prediction_for(line: bytes, text: Document | None) -> bool:
    try:
        untagged = json.dumps(json.loads(line) | {"entities": []}) + "\n"
    except ValueError, TypeError:
        return False
    return text is not None and untagged == to_jsonl([text.with_entities(())])
