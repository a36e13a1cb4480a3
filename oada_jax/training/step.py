"""The optimiser, and the compiled training step."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Int, UInt32

from oada_jax import devices
from oada_jax.models.dropout import Dropout
from oada_jax.models.params import Params
from oada_jax.settings import Settings, TrainSettings
from oada_jax.training.criterion import Criterion, Metrics, Turn


class TrainState(NamedTuple):
    step: Int[Array, ""]  # Updates made so far, to this member and those before it.
    params: Params
    optimizer: optax.OptState


class Constants(NamedTuple):
    """Passed in rather than compiled in, so that runs that differ in them share a compilation."""

    frozen: Params
    seed: UInt32[Array, ""]
    steps: Int[Array, ""]  # For each member.
    learning_rate: Array
    speedups: Mapping[str, Array]  # Multiples of that rate, for some parts of the parameters.


class Share(NamedTuple):
    """What one device is given at a step."""

    batches: Any  # With a leading axis of `train.accumulation`.
    stop: Int[Array, ""]  # The signal that its process has received, or 0.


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


def make_step(criterion: Criterion, settings: Settings) -> Any:
    """The loss is a mean over the target tokens of all devices and accumulated batches together."""
    optimizer, parts = make_optimizer(settings.train), settings.train.accumulation

    def train_step(
        state: TrainState, constants: Constants, share: Share
    ) -> tuple[TrainState, Metrics]:
        step = state.step % constants.steps
        tau = criterion.tau(step, constants.steps)
        scale = 1 / devices.total(share.batches.target_lengths.sum())
        dropout = Dropout(settings.model.dropout, constants.seed).fold_in(state.step)

        def part(number: Array | int) -> tuple[Metrics, Params]:
            batch = jax.tree.map(lambda x: x[number], share.batches)
            own = dropout.fold_in(devices.this_device() * parts + number)
            turn = Turn(constants.frozen, tau, scale, own)
            return criterion.metrics_and_gradient(state.params, batch, turn)

        metrics, gradient = devices.total(_sum_over(parts, part))
        warmup = settings.train.warmup
        learning_rate = constants.learning_rate * learning_rate_share(step, constants.steps, warmup)
        with jax.named_scope("update"):
            updates, moments = optimizer.update(gradient, state.optimizer, state.params)
            for name, speedup in constants.speedups.items():
                updates[name] = optax.tree.scale(speedup, updates[name])
            params = optax.tree.add_scale(state.params, learning_rate, updates)
        return TrainState(state.step + 1, params, moments), {
            **metrics,
            "tau": tau,
            "learning_rate": learning_rate,
            "stop": devices.largest(share.stop),
        }

    return devices.parallel(train_step)


def _sum_over(count: int, term: Callable[[Any], Any]) -> Any:
    """In a loop, so that only one term's activations are in memory at a time."""
    if count == 1:
        return term(0)
    term = jax.jit(term)  # Traced once, for its shape and for the loop.
    zeros = optax.tree.zeros_like(jax.eval_shape(term, jnp.int32(0)))
    return jax.lax.scan(
        lambda sums, number: (optax.tree.add(sums, term(number)), None), zeros, jnp.arange(count)
    )[0]
