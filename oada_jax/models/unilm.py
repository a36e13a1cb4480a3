"""BERT or RoBERTa as a sequence-to-sequence model, under UniLM's mask (Dong et al., 2019).

One stack reads the source, which sees all of itself, and then the target, which sees the source and
its own past. Each next token is predicted at a mask token in its position, as in pretraining.
It copies as `Pointer` does: by tokens alone, it seldom finds where the next entity starts.
"""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax.models.attention import mask_bias
from oada_jax.models.dropout import NO_DROPOUT, Dropout
from oada_jax.models.encoder import WordHead
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params
from oada_jax.models.pointer import Pointer
from oada_jax.models.stack import Cache, Memory, Pass, zero_cache


class UniLM(Pointer):
    def setup(self) -> None:
        super().setup()
        self.words = WordHead(self.architecture, self.dtype)

    def encode(
        self,
        tokens: Int[Array, "batch source"],
        lengths: Int[Array, "batch"],
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Memory:
        x, contexts, shared = self.read(tokens, lengths, capacity, dropout)
        return Memory(contexts, shared.bias, self.states_to_match(x, shared))

    def decode(
        self,
        tokens: Int[Array, "batch target"],
        lengths: Int[Array, "batch"],
        memory: Memory,
        *,
        capacity: int | None = None,
        dropout: Dropout = NO_DROPOUT,
    ) -> Float[Array, "batch target width"]:
        """A mask follows each token, and no other token sees it."""
        cells = jnp.arange(2 * tokens.shape[1])
        is_mask = cells % 2 == 1
        tokens = jnp.where(is_mask, self.architecture.mask_token, jnp.repeat(tokens, 2, axis=1))
        visible = (cells == cells[:, None]) | ((cells < cells[:, None]) & ~is_mask)
        packing = Packing.of(2 * lengths, len(cells), capacity and 2 * capacity)
        shared = Pass(
            packing, (cells[None] + 1) // 2, mask_bias(visible), dropout.fold_in("target")
        )
        return packing.unpack(self.words(self.feed(tokens, shared, memory)[0]))[:, 1::2]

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
        """The token that a mask predicts overwrites it in the cache at the next step."""
        tokens = jnp.pad(tokens, ((0, 0), (0, 1)))
        tokens = tokens.at[jnp.arange(len(tokens)), lengths].set(self.architecture.mask_token)
        lengths, capacity = lengths + (lengths > 0), capacity and capacity + len(tokens)
        x, cache = super().decode_step(tokens, lengths, starts, memory, cache, capacity=capacity)
        return self.words(x[:, 0])[:, None], cache

    def feed(
        self,
        tokens: Int[Array, "batch fed"],
        shared: Pass,
        memory: Memory,
        cache: Cache | None = None,
    ) -> tuple[Float[Array, "capacity width"], Cache]:
        """The target's positions and keys come after the source's."""
        rows = (len(tokens), 1, tokens.shape[1])
        biases = [jnp.broadcast_to(b, (*rows, b.shape[-1])) for b in (memory.bias, shared.bias)]
        shared = shared._replace(
            positions=shared.positions + (memory.bias == 0).sum(axis=(1, 2, 3))[:, None],
            bias=jnp.concatenate(biases, axis=-1),
            slots=shared.positions,
        )
        x = (
            self.embed(shared.packing.pack(tokens))
            + self.get_variable("params", "target")["segment"]
        )
        return self.encoder(x, shared, memory, cache)

    @nn.nowrap
    def sides(self, params: Params) -> tuple[Params, Params]:
        return params, params

    @nn.nowrap
    def empty_cache(self, rows: int, length: int) -> Cache:
        return zero_cache(self.architecture, self.architecture.encoder_layers, rows, length + 1)


def new_segment(width: int) -> Params:
    """What tells the target's tokens from the source's."""
    return {"target": {"segment": np.zeros(width, np.float32)}}
