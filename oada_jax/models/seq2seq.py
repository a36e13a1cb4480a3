"""The encoder-decoder that BART and T5 both are, given their `Architecture`."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oada_jax.models.attention import KeyValueProjection, KeyValues
from oada_jax.models.dropout import NO_DROPOUT, Dropout
from oada_jax.models.layers import Layer
from oada_jax.models.network import Network
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params, split
from oada_jax.models.stack import Cache, Memory, Pass, Stack, causal_bias, zero_cache


class MemoryProjection(Layer):
    """The decoder's cross-attention keys and values, made once for all targets of a source."""

    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"], packing: Packing) -> tuple[KeyValues, ...]:
        return tuple(
            self.child(KeyValueProjection, f"block_{index}")(x, packing)
            for index in range(self.architecture.decoder_layers)
        )


class Seq2Seq(Network):
    def setup(self) -> None:
        super().setup()
        shape, dtype = self.architecture, self.dtype
        self.memory = MemoryProjection(shape, dtype)
        self.decoder = Stack(
            shape, dtype, layers=shape.decoder_layers, causal=True, remat=self.remat
        )

    def __call__(
        self,
        source: Int[Array, "batch source"],
        source_lengths: Int[Array, "batch"],
        decoder_inputs: Int[Array, "batch target"],
        target_lengths: Int[Array, "batch"],
    ) -> Float[Array, "batch target vocabulary"]:
        """Teacher-forced logits over the whole vocabulary."""
        memory = self.encode(source, source_lengths)
        hidden = self.decode(decoder_inputs, target_lengths, memory)
        return self.logits(hidden, jnp.arange(self.architecture.vocabulary_size)[None], memory)

    def encode(
        self,
        tokens: Int[Array, "batch source"],
        lengths: Int[Array, "batch"],
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Memory:
        x, _, shared = self.read(tokens, lengths, capacity, dropout)
        return self.remember(x, shared)

    def remember(self, x: Float[Array, "capacity width"], shared: Pass) -> Memory:
        return Memory(self.memory(x, shared.packing.by_head(self.architecture.heads)), shared.bias)

    def decode(
        self,
        tokens: Int[Array, "batch target"],
        lengths: Int[Array, "batch"],
        memory: Memory,
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "batch target width"]:
        packing = Packing.of(lengths, tokens.shape[1], capacity)
        positions = jnp.arange(tokens.shape[1])[None]
        shared = Pass(packing, positions, causal_bias(positions, tokens.shape[1]), dropout)
        return packing.unpack(self.feed(tokens, shared, memory)[0])

    def decode_step(
        self,
        tokens: Int[Array, "batch fed"],
        lengths: Int[Array, "batch"],
        starts: Int[Array, "batch"],
        memory: Memory,
        cache: Cache,
        *,
        capacity: int | None = None,
    ) -> tuple[Float[Array, "batch 1 width"], Cache]:
        """A few more tokens for each row, from its own position on. Gives the last one's state."""
        packing = Packing.of(lengths, tokens.shape[1], capacity)
        offsets, room = jnp.arange(tokens.shape[1]), cache[0].values.shape[2]
        positions = jnp.where(offsets < lengths[:, None], starts[:, None] + offsets, room)
        shared = Pass(packing, positions, causal_bias(positions, room), NO_DROPOUT)
        x, cache = self.feed(tokens, shared, memory, cache)
        return x[jnp.cumsum(lengths) - 1, None], cache

    def feed(
        self,
        tokens: Int[Array, "batch fed"],
        shared: Pass,
        memory: Memory,
        cache: Cache | None = None,
    ) -> tuple[Float[Array, "capacity width"], Cache]:
        return self.decoder(self.embed(shared.packing.pack(tokens)), shared, memory, cache)

    def embed(self, tokens: Int[Array, "tokens"]) -> Float[Array, "tokens width"]:
        return self.vocabulary.embed(tokens)

    def logits(
        self,
        hidden: Float[Array, "batch target width"],
        choices: Int[Array, "#batch choices"],
        memory: Memory,
    ) -> Float[Array, "batch target choices"]:
        """Logits of each row's own choice of tokens, in which -1 is padding."""
        return self.vocabulary.logits(hidden, choices)

    def shifted(self, target: Int[Array, "batch target"]) -> Int[Array, "batch target"]:
        """The decoder's inputs, for teacher forcing."""
        start = self.architecture.decoder_start_token
        return jnp.pad(target[:, :-1], ((0, 0), (1, 0)), constant_values=start)

    @nn.nowrap
    def sides(self, params: Params) -> tuple[Params, Params]:
        """Those that decoding uses, and those that encoding does."""
        return split(params, "^decoder")

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> Cache:
        return zero_cache(self.architecture, self.architecture.decoder_layers, rows, length)

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        tokens, lengths = jnp.zeros((1, 1), int), jnp.ones(1, int)
        return self.init(key, tokens, lengths, tokens, lengths)["params"]
