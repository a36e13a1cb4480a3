"""A workdir in object storage, such as gs://BUCKET/PATH: a local folder, mirrored as the run goes.

Objects cannot be appended to, locked or renamed together. So a manifest, written last, names the
files of the latest whole copy, and a lease that keeps changing shows that a run is alive.
"""

import json
import logging
import shutil
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from oada_jax.errors import OadaError

PERIOD_SECONDS = 15.0


@contextmanager
def mirrored(address: str) -> Iterator[Path]:
    with _explained(f"Cannot use {address} as a workdir"):
        mirror = _Mirror(address)
        mirror.require_free()
    leaving = Event()
    try:
        with ThreadPoolExecutor() as threads:
            try:
                threads.submit(_repeat, mirror.renew_lease, leaving)
                with _explained(f"Cannot read {address}"):
                    mirror.pull()
                threads.submit(_repeat, mirror.push, leaving)
                yield mirror.folder
            finally:
                leaving.set()
    finally:
        with _explained(f"Cannot write to {address}. The run's files are in {mirror.folder}"):
            mirror.close()


class _Mirror:
    def __init__(self, address: str) -> None:
        import fsspec  # Slow to import, and seldom needed.

        self.address = address
        options = {"auto_mkdir": True} if address.startswith("file://") else {}
        self._store, root = fsspec.url_to_fs(address, use_listings_cache=False, **options)
        self._root = root.rstrip("/")
        self._lease, self._manifest = f"{self._root}/.lease", f"{self._root}/.manifest.json"
        self._pushed: dict[str, Any] | None = None  # Each file's size and time, once pulled.

    def require_free(self) -> None:
        """Watches the lease rather than reading a time from it, since hosts' clocks differ."""
        if self._read(self._manifest) is None:
            if self._store.find(self._root):
                raise OadaError(f"{self.address} holds files and is not a workdir. Choose another.")
            self._store.pipe_file(self._manifest, b"[]")
        if lease := self._read(self._lease):
            for _ in range(30):
                time.sleep(PERIOD_SECONDS / 10)
                if self._read(self._lease) not in (lease, None):
                    raise OadaError(f"Another run is using {self.address}.")
        lease = self.renew_lease()
        time.sleep(PERIOD_SECONDS / 10)  # Of two runs that start together, the later writer stays.
        if self._read(self._lease) != lease:
            raise OadaError(f"Another run is using {self.address}.")
        self.folder = Path(tempfile.mkdtemp(prefix="oada-workdir-"))

    def renew_lease(self) -> bytes:
        self._store.pipe_file(self._lease, lease := uuid.uuid4().hex.encode())
        return lease

    def pull(self) -> None:
        for name in json.loads(self._store.cat_file(self._manifest)):
            if not (path := self.folder / name).resolve().is_relative_to(self.folder.resolve()):
                raise ValueError(f"its manifest names {name}, which is outside it")
            path.parent.mkdir(parents=True, exist_ok=True)
            self._store.get_file(f"{self._root}/{name}", str(path))
        self._pushed = self._snapshot()

    def push(self) -> None:
        if self._pushed is None:
            return
        snapshot = self._snapshot()
        for name, stamp in snapshot.items():
            if self._pushed.get(name) != stamp:
                self._upload(name)
        if snapshot.keys() != self._pushed.keys():
            self._store.pipe_file(self._manifest, json.dumps(list(snapshot)).encode())
        gone, self._pushed = self._pushed.keys() - snapshot.keys(), snapshot
        for name in gone:
            self._store.rm_file(f"{self._root}/{name}")

    def close(self) -> None:
        self.push()
        self._store.rm_file(self._lease)
        shutil.rmtree(self.folder)

    def _upload(self, name: str) -> None:
        path, target = self.folder / name, f"{self._root}/{name}"
        if path.name == "metrics.jsonl" or name.startswith("tensorboard/"):  # They grow meanwhile.
            self._store.pipe_file(target, path.read_bytes())
        else:
            self._store.put_file(str(path), target)

    def _snapshot(self) -> dict[str, Any]:
        """Without drafts. The log goes last, so that it reaches at least to every checkpoint."""
        names = [path.relative_to(self.folder) for path in self.folder.rglob("*") if path.is_file()]
        stats = {
            name.as_posix(): (self.folder / name).stat()
            for name in sorted(names, key=lambda name: name.name == "metrics.jsonl")
            if not any(part[0] == "." or "orbax-checkpoint-tmp" in part for part in name.parts)
        }
        return {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}

    def _read(self, path: str) -> bytes | None:
        try:
            return self._store.cat_file(path)
        except FileNotFoundError:
            return None


def _repeat(work: Callable[[], object], leaving: Event) -> None:
    while not leaving.wait(PERIOD_SECONDS):
        try:
            work()
        except FileNotFoundError:
            pass  # An old checkpoint was removed meanwhile.
        except Exception as error:
            logging.warning("The workdir was not mirrored, and will be tried again: %s", error)


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except OadaError:
        raise
    except Exception as error:  # Each store has errors of its own.
        raise OadaError(f"{problem}: {error}") from error
