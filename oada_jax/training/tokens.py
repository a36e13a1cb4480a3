"""Plain cross entropy over tokens: of tags, of masked words, or of a text that a decoder writes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from oada_jax.models.dropout import Dropout
from oada_jax.models.encoder import Encoder
from oada_jax.models.network import Network
from oada_jax.models.packing import Packing, lengths_of, padded
from oada_jax.models.params import Params, merge
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.training.criterion import Example, Metrics, Turn


class TokenExample(NamedTuple):
    source: Sequence[int] = ()
    target: Sequence[int] = ()
    places: Sequence[int] = ()  # For an encoder: the source token that predicts each target.


class TokenBatch(NamedTuple):
    source: Int[Array, "rows source"]
    source_lengths: Int[Array, "rows"]
    target: Int[Array, "rows target"]
    target_lengths: Int[Array, "rows"]
    places: Int[Array, "rows target"]


class TokenShape(NamedTuple):
    """The sizes of one device's batch. `*_tokens` bound the sum of its lengths."""

    rows: int = 1
    source: int = 8
    target: int = 8
    source_tokens: int = 16
    target_tokens: int = 16

    @staticmethod
    def fitting(batches: Iterable[Sequence[Example]]) -> "TokenShape":
        """Rounded up to multiples of the defaults, so that similar runs share a compilation."""
        needs = np.array(TokenShape())
        for examples in filter(None, batches):
            lengths = np.array([(len(e.source), len(e.target)) for e in examples])
            needs = np.maximum(needs, [len(examples), *lengths.max(axis=0), *lengths.sum(axis=0)])
        return TokenShape(*(needs + -needs % TokenShape()).tolist())

    def target_packing(self, batch: TokenBatch) -> Packing:
        return Packing.of(batch.target_lengths, self.target, self.target_tokens)


type Logits = Float[Array, "target_tokens classes"]


def tag_logits(network: Encoder, batch: TokenBatch, shape: TokenShape, dropout: Dropout) -> Logits:
    return network.tag_logits(_at_places(network, batch, shape, dropout))


def word_logits(network: Encoder, batch: TokenBatch, shape: TokenShape, dropout: Dropout) -> Logits:
    return network.word_logits(_at_places(network, batch, shape, dropout))


def text_logits(network: Seq2Seq, batch: TokenBatch, shape: TokenShape, dropout: Dropout) -> Logits:
    memory = network.encode(
        batch.source, batch.source_lengths, capacity=shape.source_tokens, dropout=dropout
    )
    inputs, capacity = network.shifted(batch.target), shape.target_tokens
    hidden = network.decode(
        inputs, batch.target_lengths, memory, capacity=capacity, dropout=dropout
    )
    return network.vocabulary.all_logits(shape.target_packing(batch).pack(hidden))


def _at_places(network: Encoder, batch: TokenBatch, shape: TokenShape, dropout: Dropout) -> Array:
    lengths = batch.source_lengths
    hidden = network.encode(batch.source, lengths, capacity=shape.source_tokens, dropout=dropout)
    starts = jnp.cumsum(lengths) - lengths
    return hidden[shape.target_packing(batch).pack(starts[:, None] + batch.places)]


@dataclass(frozen=True)
class TokenCriterion:
    model: Network
    logits: Callable[[Any, TokenBatch, TokenShape, Dropout], Logits]
    shape: TokenShape = TokenShape()  # noqa: RUF009 (immutable)

    def fitting(self, batches: Iterable[Sequence[TokenExample]]) -> Self:
        return replace(self, shape=TokenShape.fitting(batches))

    def batch(self, examples: Sequence[TokenExample]) -> TokenBatch:
        shape = self.shape
        examples = [*examples, *[TokenExample()] * (shape.rows - len(examples))]
        sources, targets, places = zip(*examples, strict=True)
        return TokenBatch(
            padded(sources, shape.source),
            lengths_of(sources),
            padded(targets, shape.target),
            lengths_of(targets),
            padded(places, shape.target),
        )

    def tau(self, step: Array, steps: Array) -> Float[Array, ""]:
        return jnp.zeros(())

    def metrics_and_gradient(
        self, params: Params, batch: TokenBatch, turn: Turn
    ) -> tuple[Metrics, Params]:
        targets = self.shape.target_packing(batch).pack(batch.target)
        is_real = jnp.arange(len(targets)) < batch.target_lengths.sum()

        def loss(params: Params) -> Float[Array, ""]:
            network = self.model.with_params(merge(turn.frozen, params))
            logits = self.logits(network, batch, self.shape, turn.dropout)
            each = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
            return turn.scale * each.sum(where=is_real)

        value, gradient = jax.value_and_grad(loss)(params)
        return {"loss": value}, gradient
