"""What every reader shares: a file's text, limits, and messages that say where."""

import io
import json
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from oada_jax.errors import OadaError, OadaWarning

LONGEST_LINE = 50_000_000  # Characters.
DEEPEST_JSON = 100
SAMPLE_BYTES = 2**20
# By preference. On a short text, the library's own ranking can put mojibake above valid UTF-8.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]

type Lines = Iterable[str]  # With their line ends.


def read_lines(path: Path) -> list[str]:
    with readable(path):
        content = path.read_bytes()
    return list(lines_of(decoded(io.BytesIO(content), content, path), path))


def decoded(stream: Any, sample: bytes, name: object) -> TextIO:
    """A binary stream as text, in the encoding of a sample of it. Line ends are kept."""
    fitting = charset_normalizer.from_bytes(sample, threshold=math.inf, cp_isolation=_ENCODINGS)
    match = min(fitting, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise OadaError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    encoding = "utf-8-sig" if match.encoding in ("ascii", "utf_8") else match.encoding
    return io.TextIOWrapper(stream, encoding, newline="")


def lines_of(text: TextIO, name: object) -> Iterator[str]:
    number = 0
    try:
        while line := text.readline(LONGEST_LINE + 1):
            number += 1
            if len(line) > LONGEST_LINE:
                raise OadaError(f"{name}, line {number}: over {LONGEST_LINE:,} characters long.")
            yield line
    except UnicodeError as error:
        raise OadaError(
            f"{name}, after line {number}: it is no longer {text.encoding}. Save it as UTF-8."
        ) from error


def parse_json(text: str) -> Any:
    too_deep = ValueError(f"the JSON is nested more than {DEEPEST_JSON} deep")
    try:
        level = [value := json.loads(text)]
    except RecursionError:
        raise too_deep from None
    for _ in range(DEEPEST_JSON + 1):
        inner = (x.values() if isinstance(x, dict) else x for x in level if type(x) in (dict, list))
        if not (level := [item for items in inner for item in items]):
            return value
    raise too_deep


def report_left_out(name: object, reasons: Iterable[str]) -> None:
    for reason, count in Counter(reasons).items():
        warnings.warn(f"{name}: left out {count} {reason}.", OadaWarning, stacklevel=2)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OadaError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def located(name: object, place: str = "") -> Iterator[None]:
    """Turns a fault in a record into a message that names the file and the place."""
    where = f"{name}, {place}" if place else str(name)
    try:
        yield
    except KeyError as error:
        raise OadaError(f"{where}: the field {error} is missing.") from error
    except json.JSONDecodeError as error:
        at = f"column {error.colno}" if place else f"line {error.lineno}, column {error.colno}"
        raise OadaError(f"{where}: not valid JSON at {at}: {error.msg}.") from error
    except ValueError as error:
        raise OadaError(f"{where}: {error}.") from error
    except (TypeError, AttributeError, IndexError) as error:
        raise OadaError(f"{where}: a field is not of the kind expected ({error}).") from error
