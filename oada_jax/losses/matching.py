"""Single-pass assignments of entities to slots: `hungarian` and `sinkhorn`.

They read every cost off the logits of the given ordering. That makes them cheap, and makes their
loss differ from Equation 2 in either direction: docs/method.md says why.
"""

import jax
import jax.numpy as jnp
import optax
from jax.scipy.special import entr
from jaxtyping import Array, Bool, Float, Int

from oada_jax.losses.orderings import Slots

SINKHORN_ITERATIONS = 50


def slot_costs(
    log_probs: Float[Array, "target choices"],
    target: Int[Array, "target"],
    length: Int[Array, ""],
    slots: Slots,
) -> Float[Array, "slots entities"]:
    """The negative log-likelihood of each entity's tokens, read from each slot's start onwards."""
    offsets = jnp.arange(len(target)) - slots.starts[:, None]
    owns = (offsets >= 0) & (offsets < slots.lengths[:, None])  # entities x target
    offset_in_entity = jnp.sum(offsets * owns, axis=0)
    read_at = jnp.clip(slots.starts[:, None] + offset_in_entity, 0, length - 1)  # slots x target
    return -jnp.sum(log_probs[read_at, target][:, None] * owns, axis=-1)


def hungarian(
    costs: Float[Array, "slots entities"], groups: Int[Array, "slots"]
) -> Int[Array, "slots"]:
    """The entity for each slot in the cheapest matching within groups. Costs are not negative."""
    # Just dearer than the identity matching. A huge constant would swamp float32 costs.
    forbidden = jnp.trace(costs) + 1
    costs = jnp.where(_same_group(groups), jnp.minimum(costs, forbidden), forbidden)
    # The solver does not notice NaN; the loss, which uses the costs themselves, will.
    slots, entities = optax.assignment.hungarian_algorithm(jnp.nan_to_num(costs, posinf=0))
    return entities[jnp.argsort(slots)]


def sinkhorn(
    costs: Float[Array, "slots entities"], groups: Int[Array, "slots"], temperature: float
) -> Float[Array, "slots entities"]:
    """The doubly stochastic A within groups that minimises <A, costs> - temperature * H(A)."""

    def normalise(_: int, log_plan: Array) -> Array:
        return jax.nn.log_softmax(jax.nn.log_softmax(log_plan, axis=1), axis=0)

    log_plan = jnp.where(_same_group(groups), -costs / temperature, -jnp.inf)
    return jnp.exp(jax.lax.fori_loop(0, SINKHORN_ITERATIONS, normalise, log_plan))


def matching_gain(
    costs: Float[Array, "slots entities"],
    groups: Int[Array, "slots"],
    *,
    temperature: float | None = None,
) -> tuple[Float[Array, ""], Bool[Array, ""]]:
    """How far matching lowers the loss below cross entropy, and whether any entity moved.

    A temperature selects Sinkhorn. The matching is an optimum, so holding it fixed gives the
    true gradient.
    """
    fixed = jax.lax.stop_gradient(costs)
    if temperature is None:
        assignment, entropy = jax.nn.one_hot(hungarian(fixed, groups), len(groups)), jnp.zeros(())
    else:
        assignment = sinkhorn(fixed, groups, temperature)
        entropy = temperature * jnp.sum(entr(assignment))
    moved = jnp.any(jnp.argmax(assignment, axis=1) != jnp.arange(len(groups)))
    return jnp.trace(costs) - jnp.sum(assignment * costs) + entropy, moved


def _same_group(groups: Int[Array, "slots"]) -> Bool[Array, "slots slots"]:
    return groups[:, None] == groups
