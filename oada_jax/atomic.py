"""Files and folders that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oada_jax.errors import OadaError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Says which file it was, as the error of a full disk does not."""
    try:
        yield
    except OSError as error:
        raise OadaError(f"Cannot write {path}: {error.strerror or error}.") from error


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Gives a draft, which becomes `path` at the end."""
    draft = path.with_name(f".{path.name}.partial")
    with writing(path):
        try:
            yield draft
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with new_file(path) as draft:
        draft.write_bytes(text.encode(errors="replace"))


def require_unused(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise OadaError(f"{folder} already exists. Save to a new folder, or remove it first.")
    parent = next(parent for parent in folder.absolute().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise OadaError(f"{folder} cannot be made: {parent} is not a folder that you can write to.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft, which becomes `folder` at the end, and never in place of anything."""
    require_unused(folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        writing(folder),
        tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-draft-") as scratch,
    ):
        draft = Path(scratch, "model")
        draft.mkdir()
        yield draft
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
