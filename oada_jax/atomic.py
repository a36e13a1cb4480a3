"""Files and folders that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from oada_jax.errors import OadaError


def write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.partial")
    draft.write_bytes(text.encode(errors="replace"))
    draft.replace(path)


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
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        draft = Path(scratch, "model")
        draft.mkdir()
        yield draft
        if folder.exists():
            folder.rmdir()
        draft.rename(folder)
