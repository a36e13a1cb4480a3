"""The last two training states, kept by orbax as host arrays, which fit any number of devices."""

import logging
import shutil
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp

from oada_jax.errors import OadaError
from oada_jax.training.step import TrainState

_OVERHEAD_BYTES = 2**20


class Checkpoints:
    """Saves run in the background. `close` waits for the last."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._context = ocp.Context()
        self._context.array.saving.use_compression = False  # Weights barely compress.
        if jax.process_count() > 1:
            self._context.multiprocessing.active_processes = {0}
        self._checkpointer: Any = None

    def restore(self, like: TrainState) -> TrainState | None:
        """The latest state that is whole. Damaged ones are set aside, and never deleted."""
        saved = [path for path in self._folder.glob("*") if path.name.isdigit()]
        damaged: list[tuple[Path, str]] = []
        for path in sorted(saved, key=lambda path: -int(path.name)):
            try:
                state = self._load(path, like)
            except MemoryError:
                raise
            except Exception as error:  # orbax and TensorStore raise many kinds.
                damaged.append((path, _first_line(error)))
                continue
            for other, cause in damaged:
                aside = other.rename(self._folder / f"damaged-{other.name}-{uuid.uuid4().hex[:4]}")
                logging.warning(
                    "The checkpoint %s is damaged (%s). It is now %s, and the run goes on from "
                    "step %s.", other, cause, aside.name, path.name,
                )  # fmt: skip
            return state
        if damaged:
            raise OadaError(
                f"The checkpoint {damaged[0][0]} is damaged ({damaged[0][1]}), and no other is "
                f"whole. Restore it from a copy, or remove {self._folder} to train from the start."
            )
        return None

    def save(self, state: TrainState) -> None:
        state = jax.device_get(state)
        self._guarded(lambda: self._start_saving(state))

    def close(self) -> None:
        checkpointer, self._checkpointer = self._checkpointer, None
        if checkpointer:
            self._guarded(checkpointer.close)

    def _start_saving(self, state: TrainState) -> None:
        self._folder.mkdir(exist_ok=True)
        if self._checkpointer:
            self._checkpointer.wait()
        needed = sum(leaf.nbytes for leaf in jax.tree.leaves(state)) + _OVERHEAD_BYTES
        if shutil.disk_usage(self._folder).free < needed:  # Else orbax's threads fail noisily.
            raise OSError(f"it needs {needed / 1e6:.0f} MB, and the disk is full")
        stored = {"state": state, "checksum": _checksum(state)}
        self._open().save_async(int(state.step), stored, force=True)

    def _open(self) -> Any:
        if self._checkpointer is None:
            self._checkpointer = ocp.training.Checkpointer(
                self._folder,
                context=self._context,
                preservation_policy=ocp.training.preservation_policies.LatestN(2),
                cleanup_tmp_directories=True,
            )
        return self._checkpointer

    def _load(self, path: Path, like: TrainState) -> TrainState:
        empty = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), like)
        with self._context, _abandoned_reads_unreported():
            stored = ocp.load(path, abstract_state={"state": empty, "checksum": 0})
        if stored["checksum"] != _checksum(stored["state"]):  # orbax does not check the values.
            raise ValueError("its checksum is wrong")
        return stored["state"]

    def _guarded(self, writing: Callable[[], None]) -> None:
        try:
            writing()
        except (OSError, ValueError) as error:
            raise OadaError(
                f"Cannot save a checkpoint in {self._folder}: {_first_line(error)}. "
                "The same command continues from the last checkpoint."
            ) from error


@contextmanager
def _abandoned_reads_unreported() -> Iterator[None]:
    """When one array fails to load, orbax abandons the others' reads, and each prints a traceback.

    They end at any time, so after a failure these filters stay.
    """
    report, log = sys.unraisablehook, logging.getLogger("asyncio")

    def unless_abandoned(unraisable: Any) -> None:
        if str(unraisable.exc_value) != "Event loop is closed":
            report(unraisable)

    def is_wanted(record: logging.LogRecord) -> bool:
        return not any(sign in str(record.msg) for sign in ("never retrieved", "it is pending"))

    sys.unraisablehook = unless_abandoned
    log.addFilter(is_wanted)
    yield
    sys.unraisablehook = report
    log.removeFilter(is_wanted)


def _checksum(state: TrainState) -> int:
    checksum = 0
    for leaf in jax.tree.leaves(state):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].split(" [")[0][:300]
