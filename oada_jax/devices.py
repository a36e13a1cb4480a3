"""Data parallelism: the only module that calls `pmap`.

Training spans the devices of every process. Prediction spans one process's, on its own texts.
"""

from collections.abc import Callable, Sequence
from functools import cache
from inspect import signature
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_AXIS = "devices"


def count() -> int:
    return jax.device_count()


def local_count() -> int:
    return jax.local_device_count()


def local_part[Tree](per_device: Sequence[Tree]) -> Sequence[Tree]:
    """From an item for every device, those for this process's."""
    first = jax.process_index() * local_count()
    return per_device[first : first + local_count()]


def parallel(step: Callable[..., Any]) -> Any:
    """Compiles `step(state, shared, batch)` for every device, donating the state.

    Only the batch has a leading device axis. The results must be the same on all devices.
    """
    return jax.pmap(step, _AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def on_each(
    *, static: Sequence[str] = (), shared: Sequence[str] = (), donated: Sequence[str] = ()
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a function that each local device runs by itself, with positional arguments.

    Its results, and the arguments that are neither static nor shared, have a leading device axis.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        names = list(signature(function).parameters)

        @cache  # Not at import: a process must join its cluster before it asks for devices.
        def compiled() -> Callable[..., Any]:
            return jax.pmap(
                function,
                _AXIS,
                in_axes=tuple(None if name in (*static, *shared) else 0 for name in names),
                static_broadcasted_argnums=tuple(map(names.index, static)),
                donate_argnums=tuple(map(names.index, donated)),
                devices=jax.local_devices(),
            )

        return lambda *arguments: compiled()(*arguments)

    return decorate


def replicate[Tree](tree: Tree) -> Tree:
    """Placed as `parallel` returns it, so that the second step reuses the first's compilation."""
    mesh = Mesh(np.array(jax.local_devices()), (_AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def stack[Tree](per_device: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *per_device)


def total[Tree](tree: Tree) -> Tree:
    """Inside `parallel`: the sum over devices."""
    # Over one device, XLA's all-reduce would still copy everything.
    return tree if jax.lax.axis_size(_AXIS) == 1 else jax.lax.psum(tree, _AXIS)


def largest(x: jax.Array) -> jax.Array:
    """Inside `parallel`: the maximum over devices."""
    return jax.lax.pmax(x, _AXIS)


def this_device() -> jax.Array:
    """Inside `parallel`: the device's number."""
    return jax.lax.axis_index(_AXIS)
