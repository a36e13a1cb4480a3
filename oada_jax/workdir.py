"""A run's folder. Only the run that began it may continue in it."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from oada_jax.atomic import write_atomically
from oada_jax.data.jsonl import to_jsonl
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.settings import Settings

_OUTPUTS = (
    "train.jsonl",
    "metrics.jsonl",
    "checkpoints",
    "model",
    "predictions.jsonl",
    "results.json",
)


def default_workdir(name: str, settings: Settings) -> Path:
    """One for each distinct config, so that repeating a command resumes it."""
    digest = hashlib.sha256(json.dumps(_identity(asdict(settings)), sort_keys=True).encode())
    return Path("workdirs") / f"{name}-{digest.hexdigest()[:8]}"


@contextmanager
def claim(folder: Path, settings: Settings, training_set: Sequence[Document]) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise OadaError(f"Another run is using {folder}.") from error
    except OSError as error:
        raise OadaError(f"Cannot use {folder} as a workdir: {error.strerror}.") from error
    with lock:
        config, shots = asdict(settings), to_jsonl(training_set)
        if conflict := _conflict(folder, config, shots):
            raise OadaError(f"{folder} {conflict}. Choose another --workdir.")
        write_atomically(folder / "config.json", json.dumps(config, indent=2) + "\n")
        write_atomically(folder / "train.jsonl", shots)
        yield


def _conflict(folder: Path, config: dict[str, Any], shots: str) -> str | None:
    if not (folder / "config.json").exists():
        ours = [name for name in _OUTPUTS if (folder / name).exists()]
        return f"is not a workdir, and its {ours[0]} would be overwritten" if ours else None
    try:
        stored = json.loads((folder / "config.json").read_bytes())
        # Through Settings, so that a key added since the run began takes its default.
        before = _identity(asdict(Settings.from_dict({**stored, "oada": stored["oada"]})))
    except (OadaError, ValueError, TypeError, KeyError):
        return "has a config.json that is not a run's"
    now = _identity(config)
    changes = [
        f"{key} was {before.get(key)!r} and is now {now.get(key)!r}"
        for key in sorted(before | now)
        if before.get(key) != now.get(key)
    ]
    if changes:
        return f"holds a different run: {'; '.join(changes)}"
    saved = folder / "train.jsonl"
    if saved.exists() and saved.read_text(encoding="utf-8") != shots:
        return "holds a run on different training data"
    return None


def _identity(config: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The settings that can change a result, by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= (
            _identity(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {prefix + key: value}
        )
    flat.pop("train.checkpoint_every", None)
    return flat
