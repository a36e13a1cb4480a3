"""Several processes that make one run. Only the first, the leader, touches the workdir.

Every process must make the same calls here, in the same order. Alone, a process needs no network.
"""

import os
import pickle
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from oada_jax import devices
from oada_jax.errors import OadaError

_DETECTION = {"slurm": "slurm", "tpu": "gcetpu"}  # JAX's names for them.
_PATIENCE_SECONDS = 30  # With a process that is silent, or that stays when another leaves.
_CHUNK_BYTES = 2**26


def join() -> None:
    """Follows the variables that the scripts in launch/ set. Call it before JAX finds devices."""
    if not (cluster := os.environ.get("OADA_CLUSTER")):
        return
    options: dict[str, Any] = {"cluster_detection_method": _DETECTION.get(cluster, "deactivate")}
    if cluster not in _DETECTION:
        options |= _given_by_hand(cluster)
    jax.config.update("jax_enable_preemption_service", False)  # It would take over SIGTERM.
    try:
        jax.distributed.initialize(
            heartbeat_timeout_seconds=_PATIENCE_SECONDS,
            shutdown_timeout_seconds=_PATIENCE_SECONDS,
            **options,
        )
    except (KeyError, ValueError) as error:  # A variable of the cluster's is missing.
        raise OadaError(f"Cannot join the cluster OADA_CLUSTER={cluster}: {error!r}") from error
    # A group of devices connects at its first collective, which does not wait long for a busy one.
    gather(from_leader(lambda: None))
    devices.parallel(lambda *args: devices.total(args[2]))((), (), np.ones(devices.local_count()))


def _given_by_hand(coordinator: str) -> dict[str, Any]:
    host, _, port = coordinator.rpartition(":")
    number, count = (os.environ.get(f"OADA_PROCESS_{name}", "") for name in ("ID", "COUNT"))
    if not (host and port.isdigit() and number.isdigit() and count.isdigit()):
        raise OadaError(
            "OADA_CLUSTER must be slurm, tpu, or HOST:PORT with OADA_PROCESS_ID and "
            "OADA_PROCESS_COUNT."
        )
    return {
        "coordinator_address": coordinator,
        # By default JAX listens on every interface.
        "coordinator_bind_address": coordinator if host in ("127.0.0.1", "localhost") else None,
        "process_id": int(number),
        "num_processes": int(count),
    }


def is_leader() -> bool:
    return not jax.distributed.is_initialized() or jax.process_index() == 0


def from_leader[Value](work: Callable[[], Value]) -> Value:
    """Does `work` in the leader, and gives its result or its OadaError to every process."""
    if jax.process_count() == 1:
        return work()
    try:
        outcome = work() if is_leader() else None
    except OadaError as error:
        outcome = error  # type: ignore[assignment]
    sent = _as_bytes(outcome)
    received = np.zeros(multihost_utils.broadcast_one_to_all(_size(sent)).prod(dtype=int), np.uint8)
    received[: len(sent)] = sent
    for chunk in np.split(received, range(_CHUNK_BYTES, len(received), _CHUNK_BYTES)):
        chunk[:] = multihost_utils.broadcast_one_to_all(chunk)
    outcome = outcome if is_leader() else pickle.loads(received.data)
    if isinstance(outcome, OadaError):
        raise outcome
    return outcome  # type: ignore[return-value]


def gather[Value](value: Value) -> list[Value]:
    """Each process's value, in the order of their numbers."""
    if jax.process_count() == 1:
        return [value]
    sent = _as_bytes(value)
    longest = multihost_utils.process_allgather(_size(sent)).prod(axis=1, dtype=int).max()
    rows = multihost_utils.process_allgather(np.pad(sent, (0, longest - len(sent))))
    return [pickle.loads(row.tobytes()) for row in rows]  # Unpickling ignores the padding.


def _as_bytes(value: object) -> np.ndarray:
    return np.frombuffer(pickle.dumps(value), np.uint8)


def _size(message: np.ndarray) -> np.ndarray:
    """In blocks and their bytes. One int32 is too small, and each new size is a compilation."""
    block = 2**12
    return np.array([-(-len(message) // block), block], np.int32)
