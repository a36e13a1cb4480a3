"""Finds a corpus file under `OADA_DATA`, downloading it from its pinned address if it is absent."""

import csv
import os
from pathlib import Path
from typing import NamedTuple

import platformdirs

from oada_jax.errors import OadaError


class Source(NamedTuple):
    sha256: str
    url: str


def data_folder() -> Path:
    default = platformdirs.user_cache_path("oada_jax") / "data"
    return Path(os.environ.get("OADA_DATA") or default).expanduser()


def sources() -> dict[str, Source]:
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t")
        return {row["file"]: Source(row["sha256"], row["url"]) for row in rows}


def corpus_file(name: str) -> Path:
    """A file that is already there is the user's copy, and is used as it is."""
    path = data_folder() / name
    if path.is_file():
        return path
    import pooch  # Slow to import, and seldom needed.

    source = sources()[name]
    try:
        pooch.retrieve(source.url, f"sha256:{source.sha256}", fname=path.name, path=path.parent)
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
        raise OadaError(
            f"{name} is missing and could not be downloaded ({cause}).\n"
            f"Get {source.url}\nand save it as {path}, or set OADA_DATA to a folder that has it."
        ) from error
    return path
