"""A batch's loss and its gradient, doing only the decoder passes that can change either.

The source is encoded once and the given orderings take one differentiable pass. Other orderings
are scored without gradient, and only those that carry weight are backpropagated. Both happen in
loops whose length is decided on the device, so a batch that needs neither pays for neither.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from oada_jax.losses.cross_entropy import nll_bounds, sequence_nll
from oada_jax.losses.matching import hungarian, matching_gain, slot_costs
from oada_jax.losses.oada_xe import annealed, oada_xe
from oada_jax.losses.orderings import MAX_ORDERINGS, reorder
from oada_jax.models.dropout import Dropout
from oada_jax.models.params import Params, add, merge
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.stack import Memory
from oada_jax.settings import OadaSettings
from oada_jax.training.batches import Batch, BatchShape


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
        decoder, encoder = self.model.sides(params)
        with jax.named_scope("encode"):
            memory, encoder_vjp = jax.vjp(self._encode, encoder)

        if self.settings.xe and self.shape.orderings > 1 and self.settings.assignment == "exact":
            losses, gradients = self._exact(decoder, memory)
        else:
            single_pass = jax.grad(self._single_pass, argnums=(0, 1), has_aux=True)
            gradients, losses = single_pass(decoder, memory)
        decoder_gradient, memory_gradient = gradients
        return losses, add(encoder_vjp(memory_gradient)[0], decoder_gradient)

    def _encode(self, encoder: Params) -> Memory:
        return self.model.with_params(merge(self.frozen, encoder)).encode(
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
        network = self.model.with_params(merge(self.frozen, decoder))
        inputs = network.shifted(jnp.take_along_axis(vocabulary, targets, axis=1))
        hidden = network.decode(inputs, lengths, memory, capacity=capacity, dropout=dropout)
        return jax.nn.log_softmax(network.logits(hidden, vocabulary, memory))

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
        reorder_all = jax.vmap(jax.vmap(reorder, (None, None, 0)))
        targets = reorder_all(self.batch.target, self.batch.slots, orderings)
        with jax.named_scope("score_orderings"):
            scores = self._search(targets, given, log_probs, decoder, memory)
        best = oada_xe(scores, orderings, ~jnp.isinf(scores), temperature=self.settings.temperature)
        is_given = jnp.arange(self.shape.orderings) == 0
        weights = self.scale * annealed(is_given, best.weights, self.tau)

        def backpropagate(chunk: Chunk, gradients: Any) -> Any:
            score = partial(self._score_chunk, targets, chunk)
            _, vjp, _ = jax.vjp(score, decoder, memory, has_aux=True)
            cotangent = weights.at[chunk.pairs, chunk.orderings].get(mode="fill", fill_value=0)
            return jax.tree.map(jnp.add, gradients, vjp(cotangent))

        with jax.named_scope("backpropagate_orderings"):
            gradients = self._over_chunks(
                lambda _: weights, backpropagate, given_vjp(weights[:, 0]), share=1 / 3
            )
        reordered = jnp.argmax(best.weights, axis=1) > 0
        return Losses(annealed(given, best.loss, self.tau), given, reordered), gradients

    def _search(
        self, targets: Array, given: Array, log_probs: Array, decoder: Params, memory: Memory
    ) -> Float[Array, "pairs orderings"]:
        """Each ordering's negative log-likelihood, or infinity where it cannot matter.

        At T = 0 only the best matters, so this is branch and bound, the most promising first.
        """
        bounds_from = jax.vmap(nll_bounds)

        def promise(known: tuple[Array, Array]) -> Array:
            scores, bounds = known
            margins = scores.min(axis=1, keepdims=True) - bounds
            return jnp.where(self.settings.temperature == 0, margins, 1)

        def score(chunk: Chunk, known: tuple[Array, Array]) -> tuple[Array, Array]:
            nll, log_probs = self._score_chunk(targets, chunk, decoder, memory)
            scored = targets[chunk.pairs, chunk.orderings]
            bounds = bounds_from(log_probs, scored, targets[chunk.pairs], chunk.lengths)
            scores = known[0].at[chunk.pairs, chunk.orderings].set(nll, mode="drop")
            return scores, known[1].at[chunk.pairs].max(bounds)

        scores = jnp.full(targets.shape[:2], jnp.inf).at[:, 0].set(given)
        bounds = bounds_from(log_probs, self.batch.target, targets, self.batch.target_lengths)
        return self._over_chunks(promise, score, (scores, bounds), share=2 / 3)[0]

    def _candidates(self, log_probs: Array) -> Int[Array, "pairs orderings slots"]:
        """Where the list is incomplete, the Hungarian matching takes its last place, if new."""
        orderings = self.batch.orderings
        if self.shape.orderings < MAX_ORDERINGS:
            return orderings
        matched = jax.vmap(hungarian)(self._costs(log_probs), self.batch.slots.groups)
        is_new = jnp.all(jnp.any(orderings != matched[:, None], axis=2), axis=1)
        last = jnp.where((self.batch.incomplete & is_new)[:, None], matched, orderings[:, -1])
        return jnp.concatenate([orderings[:, :-1], last[:, None]], axis=1)

    def _score_chunk(
        self,
        targets: Int[Array, "pairs orderings target"],
        chunk: Chunk,
        decoder: Params,
        memory: Memory,
    ) -> tuple[Float[Array, "rows"], Float[Array, "rows target choices"]]:
        memory, vocabulary = jax.tree.map(
            lambda x: jnp.asarray(x)[chunk.pairs], (memory, self.batch.vocabulary)
        )
        targets = targets[chunk.pairs, chunk.orderings]
        dropout = self.dropout.fold_in(chunk.number)
        log_probs = self._log_probs(
            decoder, memory, vocabulary, targets, chunk.lengths, chunk.capacity, dropout
        )
        return sequence_nll(log_probs, targets, chunk.lengths), log_probs

    def _over_chunks[Carry](
        self,
        priorities: Callable[[Carry], Float[Array, "pairs orderings"]],
        body: Callable[[Chunk, Carry], Carry],
        carry: Carry,
        *,
        share: float,
    ) -> Carry:
        """Folds `body` over the other orderings of positive priority, a chunk at a time.

        At T = 0 they are few, and a chunk is only that `share` of the batch.
        """
        share = 1 if self.settings.temperature else share
        rows = math.ceil(share * self.shape.pairs)
        capacity = max(self.shape.target, math.ceil(share * self.shape.target_tokens))

        def wanted(state: tuple[Array, Array, Carry]) -> Array:
            _, left, carry = state
            return jnp.where(left, priorities(carry), 0)

        def step(state: tuple[Array, Array, Carry]) -> tuple[Array, Array, Carry]:
            number, left, carry = state
            priority, index = jax.lax.top_k(wanted(state).ravel(), rows)
            pairs, orderings = jnp.divmod(index, self.shape.orderings)
            lengths = jnp.asarray(self.batch.target_lengths)[pairs]
            used = (priority > 0) & (jnp.cumsum(lengths) <= capacity)
            orderings = jnp.where(used, orderings, self.shape.orderings)
            carry = body(Chunk(pairs, orderings, lengths * used, number, capacity), carry)
            return number + 1, left.at[pairs, orderings].set(False, mode="drop"), carry

        start = jnp.zeros((), int), jnp.asarray(self.batch.listed).at[:, 0].set(False), carry
        return jax.lax.while_loop(lambda state: jnp.any(wanted(state) > 0), step, start)[2]
