"""Dropout whose masks come from an integer hash, which fuses into the surrounding loop.

`jax.random` materialises each mask, at about 3 ns a value on a CPU: a fifth of a training step.
"""

import zlib
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

_GOLDEN = np.uint32(0x9E3779B9)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Dropout:
    """One pass's randomness. Call it with an array and the name of its place in the network."""

    rate: float = field(default=0.0, metadata={"static": True})
    seed: UInt32[Array, ""] | int = 0

    def __call__(self, x: Float[Array, "*shape"], place: str) -> Float[Array, "*shape"]:
        if self.rate == 0:
            return x
        counter = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape)
        bits = _scramble(counter * _GOLDEN + _scramble(jnp.uint32(self.fold_in(place).seed)))
        return jnp.where(bits >= jnp.uint32(self.rate * 2**32), x / (1 - self.rate), 0)

    def fold_in(self, name: str | Array) -> "Dropout":
        """An independent stream.

        It is scrambled only where it is used: LLVM takes exponential time over chained hashes.
        """
        salt = zlib.crc32(name.encode()) if isinstance(name, str) else name
        return replace(self, seed=(jnp.uint32(self.seed) + 1) * _GOLDEN + jnp.uint32(salt))


def _scramble(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """MurmurHash3's finaliser: each input bit flips about half of the output bits."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


NO_DROPOUT = Dropout()
