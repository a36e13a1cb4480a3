"""A run's folder. Only the run that began it may continue in it."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path

from filelock import FileLock, Timeout

from oada_jax.atomic import write_atomically
from oada_jax.cluster import from_leader
from oada_jax.data.jsonl import to_jsonl
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.remote import mirrored
from oada_jax.settings import Settings
from oada_jax.stopping import Stopped

_OUTPUTS = (
    "train.jsonl",
    "augmented.jsonl",
    "metrics.jsonl",
    "checkpoints",
    "members",
    "student",
    "model",
    "predictions.jsonl",
    "results.json",
)


def default_workdir(name: str, settings: Settings) -> Path:
    """One for each distinct config, so that repeating a command resumes it."""
    digest = hashlib.sha256(json.dumps(settings.identity(), sort_keys=True).encode())
    return Path("workdirs") / f"{name}-{digest.hexdigest()[:8]}"


@contextmanager
def open_workdir(
    address: str | Path, settings: Settings, training_set: Sequence[Document]
) -> Iterator[Path | None]:
    """Every process enters, and the leader gets the folder."""
    stack, folders = ExitStack(), []

    def enter() -> None:
        is_remote = "://" in str(address)
        folder = stack.enter_context(mirrored(str(address))) if is_remote else Path(address)
        stack.enter_context(claim(folder.expanduser(), settings, training_set, str(address)))
        folders.append(folder.expanduser())

    with stack:
        try:
            from_leader(enter)
            yield folders[0] if folders else None
        except Stopped as stopped:
            if stopped.saved_step:  # All have agreed to stop, so they can wait for an upload.
                from_leader(stack.close)
            raise
        from_leader(stack.close)


@contextmanager
def claim(
    folder: Path, settings: Settings, training_set: Sequence[Document], name: str = ""
) -> Iterator[None]:
    name = name or str(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise OadaError(f"Another run is using {name}.") from error
    except OSError as error:
        raise OadaError(f"Cannot use {name} as a workdir: {error.strerror}.") from error
    with lock:
        shots = to_jsonl(training_set)
        if conflict := _conflict(folder, settings, shots):
            raise OadaError(f"{name} {conflict}. Choose another --workdir.")
        for draft in folder.glob(".model-draft-*"):  # Left by a run that was killed.
            shutil.rmtree(draft)
        write_atomically(folder / "config.json", json.dumps(asdict(settings), indent=2) + "\n")
        write_atomically(folder / "train.jsonl", shots)
        yield


def _conflict(folder: Path, settings: Settings, shots: str) -> str | None:
    if not (folder / "config.json").exists():
        ours = [name for name in _OUTPUTS if (folder / name).exists()]
        return f"is not a workdir, and its {ours[0]} would be overwritten" if ours else None
    try:
        stored = json.loads((folder / "config.json").read_bytes())
        # Through Settings, so that a key added since the run began takes its default.
        before = Settings.from_dict({**stored, "oada": stored["oada"]}).identity()
    except OadaError, ValueError, TypeError, KeyError:
        return "has a config.json that is not a run's"
    now = settings.identity()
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
