"""`read`: any labelled file or folder, in a format told from its content."""

from collections.abc import Sequence
from pathlib import Path

from oada_jax.data import columns, tables
from oada_jax.data.brat import read_brat
from oada_jax.data.files import read_lines
from oada_jax.data.lu_roth import has_span_lines, read_lu_roth
from oada_jax.data.rasa import is_rasa, read_rasa
from oada_jax.data.records import json_records, opens_json, read_records
from oada_jax.document import Document
from oada_jax.errors import OadaError

_HEAD_LINES = 2000


def read(path: str | Path) -> list[Document]:
    """The labelled documents in a file or folder. docs/formats.md lists what it reads.

    Whatever it leaves out, such as a rejected example, it reports as an `OadaWarning`.
    """
    path = Path(path).expanduser()
    if (documents := read_linked_files(path)) is not None:
        return documents
    return read_labelled(read_lines(path), path)


def read_linked_files(path: Path) -> list[Document] | None:
    """The formats that take several files, or None if `path` is a file on its own."""
    folder = path.parent if path.name in ("seq.in", "seq.out") else path
    if (folder / "seq.out").is_file():
        return columns.read_seq_folder(folder)
    if path.is_dir():
        if not (annotation_files := sorted(path.rglob("*.ann"))):
            raise OadaError(f"{path} is a folder with no seq.out and no .ann files. Name a file.")
        return read_brat(annotation_files, path)
    if path.suffix in (".ann", ".txt") and path.with_suffix(".ann").is_file():
        return read_brat([path.with_suffix(".ann")], path)
    return None


def read_labelled(lines: Sequence[str], path: Path) -> list[Document]:
    head = lines[:_HEAD_LINES]
    if not any(line.strip() for line in lines):
        return []
    if opens_json("".join(head)) or path.suffix in (".json", ".jsonl"):
        return read_records(json_records(lines, path), path)
    if is_rasa(lines):
        return read_rasa(lines, path)
    if table := tables.find_table(head, {"text", "token"}, {"label"}):
        return tables.read_table(table, lines, path)
    if columns.tagged_share(columns.split_columns(head)) > 0.2:
        return columns.read_columns(columns.split_columns(lines), path)
    if columns.tagged_share(columns.split_piped(head)) > 0.5:
        return columns.read_columns(columns.split_piped(lines), path)
    if has_span_lines(lines):
        return list(read_lu_roth(lines, path))
    for delimiter in ",;":  # Tokens and tags with no header.
        if columns.tagged_share([(0, line.strip().split(delimiter)) for line in head]) > 0.2:
            return columns.read_columns(list(tables.split_rows(lines, delimiter, path)), path)
    number, first = next((n, line) for n, line in enumerate(lines, start=1) if line.strip())
    raise OadaError(
        f"{path}, line {number}: no labels were found in a file that begins {first.strip()!r:.60}. "
        'Expected JSON such as {"text": ..., "entities": [...]}, a token and a tag such as B-PER '
        "on each line, or a table with the header text,start,end,label."
    )
