"""OADA's pairs and loss, as the training loop takes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from jaxtyping import Array, Float

from oada_jax.losses.oada_xe import annealing
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.settings import Settings
from oada_jax.training.batches import Batch, BatchShape, Pair, make_batch
from oada_jax.training.criterion import Metrics, Turn
from oada_jax.training.objective import Objective


@dataclass(frozen=True)
class PairCriterion:
    model: Seq2Seq
    settings: Settings
    shape: BatchShape = BatchShape()  # noqa: RUF009 (immutable)

    def fitting(self, batches: Iterable[Sequence[Pair]]) -> Self:
        return replace(self, shape=BatchShape.fitting(batches))

    def batch(self, examples: Sequence[Pair]) -> Batch:
        return make_batch(examples, self.shape, self.settings.seed)

    def tau(self, step: Array, steps: Array) -> Float[Array, ""]:
        return annealing(step, steps, self.settings.oada.tau) * self.settings.oada.xe

    def metrics_and_gradient(
        self, params: Params, batch: Batch, turn: Turn
    ) -> tuple[Metrics, Params]:
        frozen, tau, scale, dropout = turn
        objective = Objective(
            self.model, self.settings.oada, self.shape, frozen, batch, tau, scale, dropout
        )
        losses, gradient = objective.losses_and_gradient(params)
        return {
            "loss": scale * losses.total.sum(),
            "cross_entropy": scale * losses.cross_entropy.sum(),
            "pairs_with_orderings": (batch.listed.sum(axis=1) > 1).sum(),
            "pairs_reordered": losses.reordered.sum(),
        }, gradient
