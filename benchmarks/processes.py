"""Each side runs in a process of its own, with its own threads and its own peak memory."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from importlib import import_module
from typing import Any, Self

from oada_jax.runtime import peak_gigabytes, prepare_process

_side: Any = None


class Side:
    """An instance of `benchmarks.MODULE.CLASS`, made and called in its process.

    Every side, peers too, gets our allocator settings, which make PyTorch faster as well.
    """

    def __init__(self, name: str, *arguments: Any) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._process = ProcessPoolExecutor(1, spawn, prepare_process)
        self._process.submit(_make, name, arguments).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.shutdown()

    def start(self, method: str, *arguments: Any) -> Future[tuple[Any, float]]:
        return self._process.submit(_timed, method, arguments)

    def timed(self, method: str, *arguments: Any) -> tuple[Any, float]:
        """The result, and the seconds that it took there."""
        return self.start(method, *arguments).result()

    def peak_gigabytes(self) -> float:
        return self._process.submit(peak_gigabytes).result()


def _make(name: str, arguments: tuple[Any, ...]) -> None:
    global _side
    module, _, kind = name.partition(".")
    make: Callable[..., Any] = getattr(import_module(f"benchmarks.{module}"), kind)
    _side = make(*arguments)


def _timed(method: str, arguments: tuple[Any, ...]) -> tuple[Any, float]:
    started = time.perf_counter()
    result = getattr(_side, method)(*arguments)
    return result, time.perf_counter() - started
