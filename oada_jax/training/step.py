"""The optimiser, and the one compiled training step."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, UInt32

from oada_jax.losses.oada_xe import annealing
from oada_jax.models.dropout import Dropout
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.settings import Settings, TrainSettings
from oada_jax.training import devices
from oada_jax.training.batches import Batch, BatchShape
from oada_jax.training.objective import Objective


class TrainState(NamedTuple):
    step: Int[Array, ""]  # Updates made so far.
    params: Params
    optimizer: optax.OptState


class Constants(NamedTuple):
    """Passed in rather than compiled in, so that runs that differ in them share a compilation."""

    frozen: Params
    seed: UInt32[Array, ""]
    steps: Int[Array, ""]
    learning_rate: Array


def make_optimizer(settings: TrainSettings) -> optax.GradientTransformation:
    """Clipping, then AdamW at a learning rate of 1, for the step to scale."""

    def clip(gradient: Params, _: object) -> Params:
        # As a product, which fuses into the update; optax's clip divides in a pass of its own.
        share = settings.max_gradient_norm / optax.tree.norm(gradient)
        return optax.tree.scale(jnp.minimum(1, share), gradient)

    def decays(params: Params) -> Params:
        return jax.tree.map(lambda x: bool(settings.rank) or x.ndim > 1, params)

    adamw = optax.adamw(1.0, weight_decay=settings.weight_decay, mask=decays)
    optimizer = optax.chain(optax.stateless(clip), adamw)
    # Adapters are many and small: as one vector they take a few kernels, not hundreds.
    return optax.flatten(optimizer) if settings.rank else optimizer


def learning_rate_share(step: Array, steps: Array, warmup: float) -> Array:
    """Linearly up to 1 and down again, and above 0 at every step from 0 to `steps` - 1."""
    rising = jnp.maximum(warmup * steps, 1)
    return jnp.minimum(jnp.minimum((step + 1) / rising, (steps - step) / (steps - rising + 1)), 1)


def make_step(
    model: Seq2Seq, settings: Settings, shape: BatchShape
) -> Callable[[TrainState, Constants, Batch], tuple[TrainState, dict[str, Array]]]:
    """The loss is a mean over the target tokens of all devices together."""
    optimizer = make_optimizer(settings.train)

    def train_step(
        state: TrainState, constants: Constants, batch: Batch
    ) -> tuple[TrainState, dict[str, Array]]:
        tau = annealing(state.step, constants.steps) * settings.oada.xe
        dropout = Dropout(settings.model.dropout, constants.seed)
        dropout = dropout.fold_in(state.step).fold_in(devices.this_device())
        tokens = devices.total(batch.target_lengths.sum())
        objective = Objective(
            model, settings.oada, shape, constants.frozen, batch, tau, 1 / tokens, dropout
        )
        losses, gradient = objective.losses_and_gradient(state.params)
        has_choice = batch.listed.sum(axis=1) > 1
        sums = jax.tree.map(jnp.sum, (losses, has_choice))
        gradient, (losses, choices) = devices.total((gradient, sums))

        share = learning_rate_share(state.step, constants.steps, settings.train.warmup)
        learning_rate = constants.learning_rate * share
        with jax.named_scope("update"):
            updates, moments = optimizer.update(gradient, state.optimizer, state.params)
            params = optax.tree.add_scale(state.params, learning_rate, updates)
        return TrainState(state.step + 1, params, moments), {
            "loss": losses.total / tokens,
            "cross_entropy": losses.cross_entropy / tokens,
            "tau": tau,
            "pairs_with_orderings": choices,
            "pairs_reordered": losses.reordered,
            "learning_rate": learning_rate,
        }

    return devices.parallel(train_step)
