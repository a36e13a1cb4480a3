"""BART-NER's network (Yan et al., 2021): a decoder whose choices include places in the source."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax.models.matmul import matmul
from oada_jax.models.params import Params
from oada_jax.models.places import tokens_and_places
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.stack import Memory, Pass


class Pointer(Seq2Seq):
    """A place's logit is its token's, plus a match with the encoder's state there.

    The decoder reads a place as its token.
    """

    def remember(self, x: Float[Array, "capacity width"], shared: Pass) -> Memory:
        return super().remember(x, shared)._replace(states=self.states_to_match(x, shared))

    def states_to_match(
        self, x: Float[Array, "capacity width"], shared: Pass
    ) -> Float[Array, "batch source width"]:
        matrix: Array = self.get_variable("params", "pointer")["matrix"]
        states = matmul(x, matrix, transpose_right=True) * self.architecture.width**-0.5
        return shared.packing.unpack(states)

    def embed(self, tokens: Int[Array, "tokens"]) -> Float[Array, "tokens width"]:
        return super().embed(tokens_and_places(tokens, self.architecture)[0])

    def logits(
        self,
        hidden: Float[Array, "batch target width"],
        choices: Int[Array, "batch choices"],
        memory: Memory,
    ) -> Float[Array, "batch target choices"]:
        tokens, places = tokens_and_places(choices, self.architecture)
        assert memory.states is not None
        matches = jnp.einsum("bqd,bsd->bqs", hidden * self.architecture.output_scale, memory.states)
        matches = jnp.take_along_axis(matches, places[:, None], axis=2)
        return super().logits(hidden, tokens, memory) + jnp.where(places[:, None] >= 0, matches, 0)


def new_pointer_head(width: int) -> Params:
    return {"pointer": {"matrix": np.eye(width, dtype=np.float32)}}
