"""What every reader shares: a file's lines, and errors that say where."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import charset_normalizer
import regex

from oada_jax.errors import OadaError


def read_lines(path: Path) -> list[str]:
    try:
        decoded = charset_normalizer.from_path(path, preemptive_behaviour=False).best()
    except OSError as error:
        raise OadaError(f"Cannot read {path}: {error.strerror}.") from error
    if decoded is None:
        raise OadaError(f"{path} is not a text file.")
    # Not str.splitlines, which also breaks at characters that JSON strings may hold.
    return regex.split(r"\r\n|\r|\n", str(decoded))


def read_json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record and its place in the file."""
    for number, line in enumerate(read_lines(path), start=1):
        if line.strip():
            with located(path, f"line {number}"):
                record = json.loads(line)
            yield f"line {number}", record


def offset(value: Any) -> int:
    """Takes 17.0 too, as tools that pass through floats write it."""
    if type(value) not in (int, float) or value % 1 != 0:
        raise ValueError(f"offsets must be whole numbers, and one is {value!r}")
    return int(value)


@contextmanager
def located(path: Path, place: str) -> Iterator[None]:
    """Turns a fault in a record into a message that names the file and the place."""
    try:
        yield
    except KeyError as error:
        raise OadaError(f"{path}, {place}: the field {error} is missing.") from error
    except json.JSONDecodeError as error:
        at = f"column {error.colno}" if error.lineno == 1 else f"line {error.lineno}"
        raise OadaError(f"{path}, {place}: not valid JSON at {at}: {error.msg}.") from error
    except (ValueError, TypeError) as error:
        raise OadaError(f"{path}, {place}: {error}.") from error
