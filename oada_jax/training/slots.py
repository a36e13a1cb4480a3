"""The loss of the `slots` scheme: each prompt's, under the best assignment of entities to prompts.

Prompts do not see each other, so the Hungarian matching is the true minimum of Equation 2.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from oada_jax.losses.matching import matching_gain
from oada_jax.losses.oada_xe import annealing
from oada_jax.models.packing import HostArray, Packing, lengths_of, padded
from oada_jax.models.params import Params, merge
from oada_jax.models.slots import Fillings, SlotFiller
from oada_jax.settings import OadaSettings
from oada_jax.training.criterion import Metrics, Turn
from oada_jax.training.tokens import TokenShape

EMPTY = -1


class SlotExample(NamedTuple):
    """Each field but the first and the last has an item for each prompt."""

    source: Sequence[int] = ()
    target: Sequence[int] = ()  # The label's number, or `EMPTY`.
    firsts: Sequence[int] = ()  # In words.
    lasts: Sequence[int] = ()
    groups: Sequence[int] = ()  # Prompts of one group may trade what they hold.
    ordered: bool = False  # Under a type order, where τ weighs the matching.


class SlotBatch(NamedTuple):
    source: Int[Array, "rows source"]
    source_lengths: Int[Array, "rows"]
    target: Int[Array, "rows prompts"]
    target_lengths: Int[Array, "rows"]
    firsts: Int[Array, "rows prompts"]
    lasts: Int[Array, "rows prompts"]
    groups: Int[Array, "rows prompts"]
    ordered: Bool[Array, "rows"]


@dataclass(frozen=True)
class SlotCriterion:
    model: SlotFiller
    settings: OadaSettings
    shape: TokenShape = TokenShape()  # noqa: RUF009 (immutable)

    def fitting(self, batches: Iterable[Sequence[SlotExample]]) -> Self:
        return replace(self, shape=TokenShape.fitting(batches))

    def batch(self, examples: Sequence[SlotExample]) -> SlotBatch:
        shape = self.shape
        examples = [*examples, *[SlotExample()] * (shape.rows - len(examples))]
        sources, targets, firsts, lasts, groups, ordered = zip(*examples, strict=True)
        is_ordered: HostArray = np.array(ordered)
        return SlotBatch(
            padded(sources, shape.source),
            lengths_of(sources),
            padded(targets, shape.target, fill=EMPTY),
            lengths_of(targets),
            padded(firsts, shape.target),
            padded(lasts, shape.target),
            padded(groups, shape.target, fill=-1),
            is_ordered,
        )

    def tau(self, step: Array, steps: Array) -> Float[Array, ""]:
        return annealing(step, steps, self.settings.tau) * self.settings.xe

    def metrics_and_gradient(
        self, params: Params, batch: SlotBatch, turn: Turn
    ) -> tuple[Metrics, Params]:
        shape, lengths = self.shape, batch.source_lengths

        def loss(params: Params) -> tuple[Float[Array, ""], Metrics]:
            network = self.model.with_params(merge(turn.frozen, params))
            hidden = network.encode(
                batch.source, lengths, capacity=shape.source_tokens, dropout=turn.dropout
            )
            hidden = Packing.of(lengths, shape.source, shape.source_tokens).unpack(hidden)
            costs = jax.vmap(prompt_costs)(
                network.fillings(hidden, batch.source, shape.target), batch
            )
            given = jnp.trace(costs, axis1=1, axis2=2)
            gain = jax.vmap(matching_gain)(costs, batch.groups)[0]
            total = turn.scale * jnp.sum(given - jnp.where(batch.ordered, turn.tau, 1) * gain)
            return total, {"loss": total, "cross_entropy": turn.scale * given.sum()}

        gradient, metrics = jax.grad(loss, has_aux=True)(params)
        return metrics, gradient


def prompt_costs(fillings: Fillings, row: SlotBatch) -> Float[Array, "prompts targets"]:
    """In one row, the negative log-likelihood of each prompt's holding each prompt's target."""
    prompts, filled = jnp.arange(len(row.target))[:, None], fillings.filled[:, None]
    span = prompts, row.firsts, row.lasts
    types = jnp.take_along_axis(fillings.types(*span), row.target[None, :, None], axis=2)[..., 0]
    holding = jax.nn.log_sigmoid(filled) + fillings.first[:, row.firsts] + fillings.last(*span)
    log_probs = jnp.where(row.target == EMPTY, jax.nn.log_sigmoid(-filled), holding + types)
    return jnp.where(prompts < row.target_lengths, -log_probs, 0)
