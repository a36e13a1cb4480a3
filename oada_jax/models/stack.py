"""A stack of transformer blocks, which serves as an encoder or as a decoder."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oada_jax.models.architecture import Architecture
from oada_jax.models.attention import (
    Attention,
    Context,
    KeyValueProjection,
    KeyValues,
    StoredKeyValues,
    mask_bias,
    relative_bucket,
)
from oada_jax.models.dropout import Dropout
from oada_jax.models.layers import FeedForward, Layer
from oada_jax.models.packing import Packing

type Cache = tuple[StoredKeyValues, ...]


class Memory(NamedTuple):
    """An encoded source, as keys and values for each layer that reads the target."""

    layers: tuple[Context, ...]
    bias: Float[Array, "batch 1 1 source"]
    states: Float[Array, "batch source width"] | None = None  # For a decoder that points.


class Pass(NamedTuple):
    """What all the blocks of one pass share."""

    packing: Packing
    positions: Int[Array, "#batch queries"]
    bias: Float[Array, "#batch #heads #queries keys"]
    dropout: Dropout
    # Where a cache is not laid out by position: the queries' places in it, and its keys' positions.
    slots: Int[Array, "batch queries"] | None = None
    key_positions: Int[Array, "keys"] | None = None


class Block(Layer):
    crosses: bool = False  # Whether a source has an attention of its own, or joins self-attention.

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "tokens width"],
        shared: Pass,
        cached: StoredKeyValues | None,
        source: tuple[Context, Array] | None,
    ) -> tuple[Float[Array, "tokens width"], Context]:
        """Also gives its self-attention's keys and values: the cache, if there is one."""
        packing, positions, bias, dropout, slots, _ = shared

        y = self._enter("self_norm", x)
        context = self.child(KeyValueProjection, "self_context")(y, packing)
        if cached is not None:
            context = cached.write(context, positions if slots is None else slots)
        contexts = [source[0], context] if source and not self.crosses else [context]
        y = self.child(Attention, "self_attention")(y, packing, contexts, bias, dropout)
        x = self._leave("self_norm", x, y, dropout)

        if source and self.crosses:
            y = self._enter("cross_norm", x)
            y = self.child(Attention, "cross_attention")(y, packing, source[:1], source[1], dropout)
            x = self._leave("cross_norm", x, y, dropout)

        y = self.child(FeedForward, "feed_forward")(self._enter("feed_forward_norm", x), dropout)
        return self._leave("feed_forward_norm", x, y, dropout), context

    @nn.nowrap
    def _enter(self, norm: str, x: Array) -> Array:
        return self.norm(norm, x) if self.architecture.pre_norm else x

    @nn.nowrap
    def _leave(self, norm: str, residual: Array, y: Array, dropout: Dropout) -> Array:
        x = residual + dropout(y, self.place(norm))
        return x if self.architecture.pre_norm else self.norm(norm, x)


class Stack(Layer):
    layers: int = 0
    causal: bool = False
    remat: bool = False

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "tokens width"],
        shared: Pass,
        memory: Memory | None = None,
        cache: Cache | None = None,
    ) -> tuple[Float[Array, "tokens width"], Cache]:
        shape = self.architecture
        if shape.absolute_positions:
            x += self._absolute_positions(shared)
        else:
            shared = shared._replace(bias=shared.bias + self._relative_bias(shared))
        if not shape.pre_norm:
            x = self.norm("norm", x)
        x = shared.dropout(x, self.place("input"))

        shared = shared._replace(packing=shared.packing.by_head(shape.heads))
        block, written = nn.remat(Block) if self.remat else Block, []
        for index in range(self.layers):
            cached = cache[index] if cache else None
            source = (memory.layers[index], memory.bias) if memory else None
            layer = self.child(block, f"block_{index}", crosses=self.causal)
            x, context = layer(x, shared, cached, source)
            written.append(context)

        if shape.pre_norm:
            x = shared.dropout(self.norm("norm", x), self.place("output"))
        return x, tuple(written)

    @nn.nowrap
    def _absolute_positions(self, shared: Pass) -> Float[Array, "tokens width"]:
        shape = self.architecture
        rows = shape.absolute_positions + shape.position_offset
        table = self.param("positions", nn.initializers.normal(0.02), (rows, shape.width))
        positions = jnp.broadcast_to(shared.positions, shared.packing.token_of_cell.shape)
        # A target that outruns the table reuses its last row rather than being cut.
        return (
            jnp.asarray(table)
            .at[shared.packing.pack(positions) + shape.position_offset]
            .get(mode="clip")
        )

    @nn.nowrap
    def _relative_bias(self, shared: Pass) -> Float[Array, "#batch heads queries keys"]:
        shape = self.architecture
        table = self.param(
            "positions", nn.initializers.normal(0.02), (shape.relative_buckets, shape.heads)
        )
        keys = shared.key_positions
        keys = jnp.arange(shared.bias.shape[-1]) if keys is None else keys
        buckets = relative_bucket(
            keys - shared.positions[..., None],
            buckets=shape.relative_buckets,
            max_distance=shape.relative_max_distance,
            causal=self.causal,
        )
        return jnp.moveaxis(jnp.asarray(table)[buckets], -1, 1)


def zero_cache(shape: Architecture, layers: int, rows: int, length: int) -> Cache:
    size = (rows, shape.heads, length, shape.head_width)
    return tuple(KeyValues(jnp.zeros(size), jnp.zeros(size)).stored() for _ in range(layers))


def causal_bias(
    positions: Int[Array, "batch queries"], keys: int
) -> Float[Array, "batch 1 queries keys"]:
    return mask_bias(jnp.arange(keys) <= positions[:, None, :, None])
