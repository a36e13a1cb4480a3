"""A batch's loss and its gradient, doing only the decoder passes that can change either.

The source is encoded once and the given orderings take one differentiable pass. Other orderings
are scored without gradient, and only those that carry weight are backpropagated. Both happen in
loops whose length is decided on the device, so a batch that needs neither pays for neither.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from oada_jax.losses.cross_entropy import sequence_nll
from oada_jax.losses.matching import hungarian, matching_gain, slot_costs
from oada_jax.losses.oada_xe import annealed, oada_xe
from oada_jax.losses.orderings import MAX_ORDERINGS, reorder
from oada_jax.models.dropout import Dropout
from oada_jax.models.seq2seq import Params, Seq2Seq
from oada_jax.models.stack import Memory
from oada_jax.settings import OadaSettings
from oada_jax.training.batches import Batch, BatchShape

Carry = TypeVar("Carry")


class Losses(NamedTuple):
    total: Float[Array, "pairs"]
    cross_entropy: Float[Array, "pairs"]
    reordered: Bool[Array, "pairs"]  # An ordering other than the given one won.


class Chunk(NamedTuple):
    """Orderings that fit one decoder pass. Unused rows have length 0 and no valid ordering."""

    pairs: Int[Array, "rows"]
    orderings: Int[Array, "rows"]
    lengths: Int[Array, "rows"]
    number: Int[Array, ""]
    capacity: int


@dataclass(frozen=True)
class Objective:
    """One batch's loss. `frozen` holds the parameters that get no gradient."""

    model: Seq2Seq
    settings: OadaSettings
    shape: BatchShape
    frozen: Params
    batch: Batch
    tau: Float[Array, ""]
    scale: Float[Array, ""]  # Of the gradient. Applied here it costs no pass over the parameters.
    dropout: Dropout

    def losses_and_gradient(self, params: Params) -> tuple[Losses, Params]:
        """Each pair's loss, summed over its tokens, and the gradient of their scaled sum."""
        decoder = {"decoder": params["decoder"]}
        encoder = {name: part for name, part in params.items() if name not in decoder}
        with jax.named_scope("encode"):
            memory, encoder_vjp = jax.vjp(self._encode, encoder)

        if self.settings.xe and self.shape.orderings > 1 and self.settings.assignment == "exact":
            losses, gradients = self._exact(decoder, memory)
        else:
            single_pass = jax.grad(self._single_pass, argnums=(0, 1), has_aux=True)
            gradients, losses = single_pass(decoder, memory)
        decoder_gradient, memory_gradient = gradients
        return losses, {**encoder_vjp(memory_gradient)[0], **decoder_gradient}

    def _encode(self, encoder: Params) -> Memory:
        return self.model.with_params({**self.frozen, **encoder}).encode(
            self.batch.source,
            self.batch.source_lengths,
            capacity=self.shape.source_tokens,
            dropout=self.dropout,
        )

    def _log_probs(
        self,
        decoder: Params,
        memory: Memory,
        vocabulary: Int[Array, "rows choices"],
        targets: Int[Array, "rows target"],
        lengths: Int[Array, "rows"],
        capacity: int,
        dropout: Dropout,
    ) -> Float[Array, "rows target choices"]:
        network = self.model.with_params({**self.frozen, **decoder})
        tokens = jnp.take_along_axis(vocabulary, targets[:, :-1], axis=1)
        start = self.model.architecture.decoder_start_token
        inputs = jnp.pad(tokens, ((0, 0), (1, 0)), constant_values=start)
        hidden = network.decode(inputs, lengths, memory, capacity=capacity, dropout=dropout)
        return jax.nn.log_softmax(network.logits(hidden, vocabulary))

    def _given(self, decoder: Params, memory: Memory) -> tuple[Float[Array, "pairs"], Array]:
        """The cross entropy of the given orderings, and the log-probabilities behind it."""
        target, lengths = self.batch.target, self.batch.target_lengths
        log_probs = self._log_probs(
            decoder,
            memory,
            self.batch.vocabulary,
            target,
            lengths,
            self.shape.target_tokens,
            self.dropout,
        )
        return sequence_nll(log_probs, target, lengths), log_probs

    def _costs(self, log_probs: Array) -> Float[Array, "pairs slots entities"]:
        batch = self.batch
        return jax.vmap(slot_costs)(log_probs, batch.target, batch.target_lengths, batch.slots)

    def _single_pass(self, decoder: Params, memory: Memory) -> tuple[Float[Array, ""], Losses]:
        given, log_probs = self._given(decoder, memory)
        losses = Losses(given, given, jnp.zeros(len(given), bool))
        if self.settings.xe and self.shape.orderings > 1:
            soft = self.settings.assignment == "sinkhorn"
            temperature = self.settings.sinkhorn_temperature if soft else None
            gain, moved = jax.vmap(lambda *row: matching_gain(*row, temperature=temperature))(
                self._costs(log_probs), self.batch.slots.groups
            )
            losses = Losses(annealed(given, given - gain, self.tau), given, moved)
        return self.scale * losses.total.sum(), losses

    def _exact(self, decoder: Params, memory: Memory) -> tuple[Losses, tuple[Params, Memory]]:
        given, given_vjp, log_probs = jax.vjp(self._given, decoder, memory, has_aux=True)
        orderings = self._candidates(log_probs)
        is_other = jnp.arange(self.shape.orderings) > 0
        rivals = self.batch.listed & is_other
        if self.settings.temperature == 0:
            # Nothing can beat an ordering that has over half of the probability.
            rivals &= given[:, None] >= math.log(2)

        def score(chunk: Chunk, scores: Array) -> Array:
            nll = self._chunk_nll(orderings, chunk, decoder, memory)
            return scores.at[chunk.pairs, chunk.orderings].set(nll, mode="drop")

        with jax.named_scope("score_orderings"):
            scores = self._over_chunks(rivals, score, jnp.where(is_other, 0, given[:, None]))
        best = oada_xe(scores, orderings, rivals | ~is_other, temperature=self.settings.temperature)
        weights = self.scale * annealed(~is_other, best.weights, self.tau)

        def backpropagate(chunk: Chunk, gradients: Any) -> Any:
            _, vjp = jax.vjp(partial(self._chunk_nll, orderings, chunk), decoder, memory)
            cotangent = weights.at[chunk.pairs, chunk.orderings].get(mode="fill", fill_value=0)
            return jax.tree.map(jnp.add, gradients, vjp(cotangent))

        with jax.named_scope("backpropagate_orderings"):
            gradients = self._over_chunks(
                rivals & (weights > 0),
                backpropagate,
                given_vjp(weights[:, 0]),
                few=self.settings.temperature == 0,  # At most one a pair, and seldom that.
            )
        reordered = jnp.argmax(best.weights, axis=1) > 0
        return Losses(annealed(given, best.loss, self.tau), given, reordered), gradients

    def _candidates(self, log_probs: Array) -> Int[Array, "pairs orderings slots"]:
        """Where the list is incomplete, the Hungarian matching takes its last place, if new."""
        orderings = self.batch.orderings
        if self.shape.orderings < MAX_ORDERINGS:
            return orderings
        matched = jax.vmap(hungarian)(self._costs(log_probs), self.batch.slots.groups)
        is_new = jnp.all(jnp.any(orderings != matched[:, None], axis=2), axis=1)
        last = jnp.where((self.batch.incomplete & is_new)[:, None], matched, orderings[:, -1])
        return jnp.concatenate([orderings[:, :-1], last[:, None]], axis=1)

    def _chunk_nll(
        self, orderings: Array, chunk: Chunk, decoder: Params, memory: Memory
    ) -> Float[Array, "rows"]:
        batch = self.batch
        memory, vocabulary, given, slots = jax.tree.map(
            lambda x: jnp.asarray(x)[chunk.pairs],
            (memory, batch.vocabulary, batch.target, batch.slots),
        )
        targets = jax.vmap(reorder)(
            given, slots, jnp.asarray(orderings)[chunk.pairs, chunk.orderings]
        )
        dropout = self.dropout.fold_in(chunk.number)
        log_probs = self._log_probs(
            decoder, memory, vocabulary, targets, chunk.lengths, chunk.capacity, dropout
        )
        return sequence_nll(log_probs, targets, chunk.lengths)

    def _over_chunks(
        self,
        wanted: Bool[Array, "pairs orderings"],
        body: Callable[[Chunk, Carry], Carry],
        carry: Carry,
        *,
        few: bool = False,
    ) -> Carry:
        """Folds `body` over the wanted orderings, a chunk at a time."""
        rows, capacity = self.shape.pairs, self.shape.target_tokens
        if few:
            rows, capacity = -(-rows // 3), max(self.shape.target, capacity // 3)

        def step(state: tuple[Array, Array, Carry]) -> tuple[Array, Array, Carry]:
            number, wanted, carry = state
            pairs, orderings = jnp.nonzero(wanted, size=rows)
            lengths = jnp.asarray(self.batch.target_lengths)[pairs]
            fits = jnp.cumsum(lengths) <= capacity
            used = fits & (jnp.arange(rows) < wanted.sum())
            orderings = jnp.where(used, orderings, self.shape.orderings)
            carry = body(Chunk(pairs, orderings, lengths * used, number, capacity), carry)
            return number + 1, wanted.at[pairs, orderings].set(False, mode="drop"), carry

        start = jnp.zeros((), int), jnp.asarray(wanted), carry
        return jax.lax.while_loop(lambda state: state[1].any(), step, start)[2]
