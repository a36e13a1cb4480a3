"""The one attention: self or cross, over a whole sequence or a step at a time."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from oada_jax.models.dropout import Dropout
from oada_jax.models.layers import Layer
from oada_jax.models.matmul import matmul
from oada_jax.models.packing import Packing


class KeyValues(NamedTuple):
    keys: Float[Array, "batch heads keys head_width"]
    values: Float[Array, "batch heads keys head_width"]

    def stored(self) -> "StoredKeyValues":
        return StoredKeyValues(self.keys.mT, self.values)


class StoredKeyValues(NamedTuple):
    """For reading at every decoding step: the keys are transposed once, not each time."""

    keys: Float[Array, "batch heads head_width keys"]
    values: Float[Array, "batch heads keys head_width"]

    def stored(self) -> "StoredKeyValues":
        return self

    def write(self, new: KeyValues, positions: Int[Array, "batch queries"]) -> "StoredKeyValues":
        """Positions past the end are left out."""
        rows = jnp.arange(len(positions))[:, None]
        return StoredKeyValues(
            self.keys.at[rows, :, :, positions].set(new.keys.swapaxes(1, 2)),
            self.values.at[rows, :, positions].set(new.values.swapaxes(1, 2)),
        )


type Context = KeyValues | StoredKeyValues


def mask_bias(visible: Bool[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Finite, so that a row of nothing but padding gives no NaN."""
    return jnp.where(visible, 0.0, -1e9)


class HeadsLayer(Layer):
    """Its packings are `by_head`."""

    @nn.nowrap
    def heads(
        self, name: str, x: Float[Array, "tokens width"], packing: Packing
    ) -> Float[Array, "batch heads length head_width"]:
        heads, head_width = self.architecture.heads, self.architecture.head_width
        rows = packing.unpack(self.dense(name, x, heads * head_width).reshape(-1, head_width))
        return rows.reshape(-1, heads, *rows.shape[1:])


class KeyValueProjection(HeadsLayer):
    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"], packing: Packing) -> KeyValues:
        return KeyValues(self.heads("key", x, packing), self.heads("value", x, packing))


class Attention(HeadsLayer):
    @nn.compact
    def __call__(
        self,
        x: Float[Array, "tokens width"],
        packing: Packing,
        contexts: Sequence[Context],
        bias: Float[Array, "#batch #heads #queries keys"],
        dropout: Dropout,
    ) -> Float[Array, "tokens width"]:
        """The keys are those of the contexts, end to end."""
        queries = self.heads("query", x, packing)
        scores = [
            matmul(queries, c.keys, transpose_right=isinstance(c, KeyValues)) for c in contexts
        ]
        weights = jax.nn.softmax(
            jnp.concatenate(scores, -1) * self.architecture.attention_scale + bias
        )
        cuts = list(accumulate(own.shape[-1] for own in scores[:-1]))
        shares = jnp.split(dropout(weights, self.place()), cuts, axis=-1)
        mixed = reduce(
            jnp.add, (matmul(w, c.values) for w, c in zip(shares, contexts, strict=True))
        )
        mixed = packing.pack(mixed.reshape(-1, *mixed.shape[2:]))
        return self.dense("output", mixed.reshape(len(x), -1), self.architecture.width)


def relative_bucket(
    distance: Int[Array, "*shape"], *, buckets: int, max_distance: int, causal: bool
) -> Int[Array, "*shape"]:
    """T5's bucket for (key position - query position): exact nearby, logarithmic further out."""
    if not causal:
        buckets //= 2
    ahead = 0 if causal else buckets * (distance > 0)
    gap = jnp.maximum(-distance, 0) if causal else jnp.abs(distance)
    exact = buckets // 2
    spread = jnp.log(jnp.maximum(gap, 1) / exact) / math.log(max_distance / exact)
    far = jnp.minimum(exact + (spread * (buckets - exact)).astype(int), buckets - 1)
    return ahead + jnp.where(gap < exact, gap, far)
