"""Tokens that also name a place in the source, as a pointer or a slot does, in one integer.

Batches, caches and the decode loop can then carry them as they carry any token.
"""

import jax.numpy as jnp
from jaxtyping import Array, Int

from oada_jax.models.architecture import Architecture


def placed(token: int, place: int, shape: Architecture) -> int:
    return token + shape.vocabulary_size * (place + 1)


def tokens_and_places(
    ids: Int[Array, "*shape"], shape: Architecture
) -> tuple[Int[Array, "*shape"], Int[Array, "*shape"]]:
    """A plain token has the place -1. Padding, which is -1, stays so."""
    places, tokens = jnp.divmod(jnp.maximum(ids, 0), shape.vocabulary_size)
    return jnp.where(ids < 0, -1, tokens), places - 1
