"""Documents that are slow to make, kept in a workdir so that a resumed run has the same ones."""

from collections.abc import Callable
from pathlib import Path

from oada_jax.atomic import write_atomically
from oada_jax.cluster import from_leader
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.reading import read
from oada_jax.document import Document


def made_once(file: Path | None, make: Callable[[], list[Document]]) -> list[Document]:
    """Every process calls `make`, unless the leader has the file, and all get the leader's."""
    earlier = from_leader(lambda: read(file) if file and file.exists() else None)
    if earlier is not None:
        return earlier
    documents = make()
    if file:
        write_atomically(file, to_jsonl(documents))
    return from_leader(lambda: documents)
