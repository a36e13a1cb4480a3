"""Data parallelism: the only module that knows how many devices there are."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")

_AXIS = "devices"


def device_count() -> int:
    return jax.local_device_count()


def parallel(step: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles `step(state, shared, batch)` for every device, donating the state.

    Only the batch has a leading device axis. The results must be the same on all devices.
    """
    return jax.pmap(step, _AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def replicate(tree: Tree) -> Tree:
    """Placed as `parallel` returns it, so that the second step reuses the first's compilation."""
    mesh = Mesh(np.array(jax.local_devices()), (_AXIS,))
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def unreplicate(tree: Tree) -> Tree:
    return jax.tree.map(lambda x: x.addressable_data(0), tree)


def stack(per_device: Sequence[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *per_device)


def total(tree: Tree) -> Tree:
    """Inside `parallel`: the sum over devices."""
    # Over one device, XLA's all-reduce would still copy everything.
    return tree if jax.lax.axis_size(_AXIS) == 1 else jax.lax.psum(tree, _AXIS)


def this_device() -> jax.Array:
    """Inside `parallel`: the device's number."""
    return jax.lax.axis_index(_AXIS)
