"""The encoder that BERT and RoBERTa both are, with a head for tags or for masked words."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax.models.dropout import NO_DROPOUT, Dropout
from oada_jax.models.layers import ACTIVATIONS, Layer
from oada_jax.models.network import Network
from oada_jax.models.params import Params


class WordHead(Layer):
    @nn.compact
    def __call__(self, x: Float[Array, "tokens width"]) -> Float[Array, "tokens width"]:
        shape = self.architecture
        return self.norm("norm", ACTIVATIONS[shape.activation](self.dense("dense", x, shape.width)))


class Encoder(Network):
    masked_words: bool = False  # Whether it has the head that it was pretrained with.

    def setup(self) -> None:
        super().setup()
        self.words = WordHead(self.architecture, self.dtype)

    def __call__(
        self, tokens: Int[Array, "batch source"], lengths: Int[Array, "batch"]
    ) -> Float[Array, "tokens _"]:
        hidden = self.encode(tokens, lengths)
        return self.word_logits(hidden) if self.masked_words else hidden

    def encode(
        self,
        tokens: Int[Array, "batch source"],
        lengths: Int[Array, "batch"],
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "capacity width"]:
        """The rows' tokens, end to end."""
        return dropout(self.read(tokens, lengths, capacity, dropout)[0], "head")

    def word_logits(
        self, hidden: Float[Array, "tokens width"]
    ) -> Float[Array, "tokens vocabulary"]:
        return self.vocabulary.all_logits(self.words(hidden))

    def tag_logits(self, hidden: Float[Array, "tokens width"]) -> Float[Array, "tokens tags"]:
        head: Params = self.get_variable("params", "tags")
        return hidden @ head["matrix"].T + head["bias"]

    @nn.nowrap
    def random_params(self, key: Array) -> Params:
        return self.init(key, jnp.zeros((1, 1), int), jnp.ones(1, int))["params"]


def new_tag_head(width: int, tags: int, seed: int) -> Params:
    """It is no dense layer's "weight", so it is trained whole and stays in float32."""
    matrix = 0.02 * np.random.default_rng([seed, 5]).standard_normal((tags, width), np.float32)
    return {"tags": {"matrix": matrix, "bias": np.zeros(tags, np.float32)}}
