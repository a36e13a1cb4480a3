"""The encoder-decoder that BART and T5 both are, given their `Architecture`."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oada_jax.models.attention import KeyValueProjection, KeyValues, mask_bias
from oada_jax.models.dropout import NO_DROPOUT, Dropout
from oada_jax.models.int8 import quantize
from oada_jax.models.layers import Layer
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params
from oada_jax.models.stack import Cache, Memory, Pass, Stack, causal_bias


class Vocabulary(Layer):
    """Everything that has a row for each token."""

    def setup(self) -> None:
        shape = self.architecture
        table = nn.initializers.normal(0.02), (shape.vocabulary_size, shape.width)
        self.embedding = self.param("embedding", *table)
        self.output = self.embedding if shape.tied_output else self.param("output", *table)
        if shape.biases:
            self.bias = self.param("bias", nn.initializers.zeros, (shape.vocabulary_size,))

    def embed(self, tokens: Int[Array, "tokens"]) -> Float[Array, "tokens width"]:
        return self.embedding[tokens] * self.architecture.embedding_scale

    def logits(self, hidden: Array, tokens: Array) -> Array:
        hidden *= self.architecture.output_scale
        logits = jnp.einsum("bqd,bvd->bqv", hidden, self.output[tokens])
        if self.architecture.biases:
            logits += self.bias[tokens][:, None]
        return logits + mask_bias(tokens >= 0)[:, None]


class MemoryProjection(Layer):
    """The decoder's cross-attention keys and values, made once for all targets of a source."""

    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"], packing: Packing) -> tuple[KeyValues, ...]:
        return tuple(
            self.child(KeyValueProjection, f"block_{index}")(x, packing)
            for index in range(self.architecture.decoder_layers)
        )


class Seq2Seq(Layer):
    """Use as `model.with_params(params).encode(...)`.

    Batches are padded rows with their lengths. A `capacity` promises that the lengths sum to no
    more, and dense layers then run on that many tokens instead of on every cell.
    """

    int8: bool = False  # Whether `frozen` quantizes.

    def setup(self) -> None:
        shape, dtype = self.architecture, self.dtype
        self.vocabulary = Vocabulary(shape, dtype)
        self.encoder = Stack(shape, dtype, layers=shape.encoder_layers)
        self.memory = MemoryProjection(shape, dtype)
        self.decoder = Stack(shape, dtype, layers=shape.decoder_layers, causal=True)

    def __call__(
        self,
        source: Int[Array, "batch source"],
        source_lengths: Int[Array, "batch"],
        decoder_inputs: Int[Array, "batch target"],
        target_lengths: Int[Array, "batch"],
    ) -> Float[Array, "batch target vocabulary"]:
        """Teacher-forced logits over the whole vocabulary."""
        hidden = self.decode(decoder_inputs, target_lengths, self.encode(source, source_lengths))
        return self.logits(hidden, jnp.arange(self.architecture.vocabulary_size)[None])

    def encode(
        self,
        tokens: Int[Array, "batch source"],
        lengths: Int[Array, "batch"],
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Memory:
        packing = Packing.of(lengths, tokens.shape[1], capacity)
        positions = jnp.arange(tokens.shape[1])[None]
        bias = mask_bias(positions < lengths[:, None])[:, None, None]
        x = self.vocabulary.embed(packing.pack(tokens))
        x, _ = self.encoder(x, Pass(packing, positions, bias, dropout))
        return Memory(self.memory(x, packing.by_head(self.architecture.heads)), bias)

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
        x, _ = self.decoder(self.vocabulary.embed(packing.pack(tokens)), shared, memory)
        return packing.unpack(x)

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
        x, cache = self.decoder(self.vocabulary.embed(packing.pack(tokens)), shared, memory, cache)
        return x[jnp.cumsum(lengths) - 1, None], cache

    def logits(
        self, hidden: Float[Array, "batch target width"], tokens: Int[Array, "#batch choices"]
    ) -> Float[Array, "batch target choices"]:
        """Logits of each row's own choice of tokens, in which -1 is padding."""
        return self.vocabulary.logits(hidden, tokens)

    @nn.nowrap
    def with_params(self, params: Params) -> "Seq2Seq":
        return self.bind({"params": params})

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> Cache:
        shape = self.architecture
        size = (rows, shape.heads, length, shape.head_width)
        return tuple(
            KeyValues(jnp.zeros(size), jnp.zeros(size)).stored()
            for _ in range(shape.decoder_layers)
        )

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        tokens, lengths = jnp.zeros((1, 1), int), jnp.ones(1, int)
        return self.init(key, tokens, lengths, tokens, lengths)["params"]

    @nn.nowrap
    def frozen(self, params: Params) -> Params:
        """Parameters that will not change, with dense weights converted once for all calls."""
        convert = quantize if self.int8 else lambda x: x.astype(self.dtype)
        return jax.tree.map_with_path(
            lambda path, x: convert(x) if path[-1].key == "weight" else x, params
        )
