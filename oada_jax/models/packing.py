"""Padding-free batches.

Dense layers, nearly all of the work, see a batch's real tokens laid end to end. Only attention
sees padded rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Shaped

# A NumPy array on its way into a compiled function, where it will be a jax.Array.
type HostArray = Any


def lengths_of(rows: Sequence[Sequence[int]]) -> HostArray:
    return np.array([len(row) for row in rows], np.int32)


def padded(rows: Sequence[Sequence[int]], length: int, fill: int = 0) -> HostArray:
    array = np.full((len(rows), length), fill, np.int32)
    for index, row in enumerate(rows):
        array[index, : len(row)] = row
    return array


class Packing(NamedTuple):
    """The two index maps between padded rows and packed tokens. Out of range means padding."""

    cell_of_token: Int[Array, "capacity"]
    token_of_cell: Int[Array, "batch length"]

    @staticmethod
    def of(lengths: Int[Array, "batch"], length: int, capacity: int | None = None) -> "Packing":
        """`capacity` must be at least the sum of `lengths`. By default every cell has room."""
        cells = lengths.size * length
        capacity = cells if capacity is None else capacity
        real = jnp.arange(length) < lengths[:, None]
        offsets = jnp.cumsum(lengths) - lengths
        return Packing(
            cell_of_token=jnp.flatnonzero(real, size=capacity, fill_value=cells),
            token_of_cell=jnp.where(real, offsets[:, None] + jnp.arange(length), capacity),
        )

    def pack(self, x: Shaped[Array, "batch length *rest"]) -> Shaped[Array, "capacity *rest"]:
        return _move(x.reshape(-1, *x.shape[2:]), self.cell_of_token, self.token_of_cell.ravel())

    def unpack(self, x: Shaped[Array, "capacity *rest"]) -> Shaped[Array, "batch length *rest"]:
        cells = _move(x, self.token_of_cell.ravel(), self.cell_of_token)
        return cells.reshape(*self.token_of_cell.shape, *x.shape[1:])

    def by_head(self, heads: int) -> "Packing":
        """The maps for a token's heads, each in a row of its own, so that no transpose follows."""
        (batch, length), head = self.token_of_cell.shape, jnp.arange(heads)
        row, column = jnp.divmod(self.cell_of_token[:, None], length)
        tokens = self.token_of_cell[:, None] * heads + head[:, None]
        cells = (row * heads + head) * length + column
        return Packing(cells.ravel(), tokens.reshape(batch * heads, length))


@jax.custom_vjp
def _move(x: Array, index: Array, inverse: Array) -> Array:
    """A gather that takes no row twice, so its gradient is a gather too, not a slow scatter."""
    return jnp.take(x, index, axis=0, mode="fill", fill_value=0)


_move.defvjp(
    lambda x, index, inverse: (_move(x, index, inverse), (index, inverse)),
    lambda maps, cotangent: (_move(cotangent, maps[1], maps[0]), None, None),
)
