"""What the encoder-decoder and the encoder have in common."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from oada_jax.models.attention import mask_bias
from oada_jax.models.dropout import Dropout
from oada_jax.models.int8 import Int8Weight, int8_matmul, quantize
from oada_jax.models.layers import Layer
from oada_jax.models.matmul import matmul
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params
from oada_jax.models.stack import Cache, Pass, Stack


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
        return jnp.asarray(self.embedding)[tokens] * self.architecture.embedding_scale

    def logits(self, hidden: Array, tokens: Array) -> Array:
        hidden *= self.architecture.output_scale
        logits = jnp.einsum("bqd,bvd->bqv", hidden, jnp.asarray(self.output)[tokens])
        if self.architecture.biases:
            logits += jnp.asarray(self.bias)[tokens][:, None]
        return logits + mask_bias(tokens >= 0)[:, None]

    def all_logits(self, hidden: Float[Array, "tokens width"]) -> Float[Array, "tokens vocabulary"]:
        hidden *= self.architecture.output_scale
        # `Network.frozen` may have added a converted copy of the output table.
        weight = self.get_variable("params", "weight", self.output)
        if isinstance(weight, Int8Weight):
            logits = int8_matmul(hidden, weight)
        else:
            logits = matmul(hidden, weight, transpose_right=True, dtype=self.dtype)
        return logits + self.bias if self.architecture.biases else logits


class Network(Layer):
    """Use as `model.with_params(params).encode(...)`.

    Batches are padded rows with their lengths. A `capacity` promises that the lengths sum to no
    more, and dense layers then run on that many tokens instead of on every cell.
    """

    int8: bool = False  # Whether `frozen` quantizes.
    remat: bool = False  # Whether the backward pass computes each block again, to save memory.

    def setup(self) -> None:
        shape = self.architecture
        self.vocabulary = Vocabulary(shape, self.dtype)
        self.encoder = Stack(shape, self.dtype, layers=shape.encoder_layers, remat=self.remat)

    def read(
        self,
        tokens: Int[Array, "batch source"],
        lengths: Int[Array, "batch"],
        capacity: int | None,
        dropout: Dropout,
    ) -> tuple[Float[Array, "capacity width"], Cache, Pass]:
        """The encoder's output for each token, and each layer's keys and values."""
        packing = Packing.of(lengths, tokens.shape[1], capacity)
        positions = jnp.arange(tokens.shape[1])[None]
        bias = mask_bias(positions < lengths[:, None])[:, None, None]
        shared = Pass(packing, positions, bias, dropout)
        return *self.encoder(self.vocabulary.embed(packing.pack(tokens)), shared), shared

    @nn.nowrap
    def with_params(self, params: Params) -> Self:
        return self.bind({"params": params})

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        raise NotImplementedError

    @nn.nowrap
    def frozen(self, params: Params, *, all_logits: bool = False) -> Params:
        """Parameters that will not change, with dense weights converted once for all calls."""
        if all_logits and (self.int8 or self.dtype != "float32"):
            table = params["vocabulary"]
            output = table.get("output", table["embedding"])
            params = params | {"vocabulary": table | {"weight": output}}
        convert = quantize if self.int8 else lambda x: jnp.asarray(x, self.dtype)
        return jax.tree.map_with_path(
            lambda path, x: convert(x) if path[-1].key == "weight" else x, params
        )
