"""OADA-XE: a target's loss under the best, or the softly best, ordering of its entities."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class OadaXe(NamedTuple):
    loss: Float[Array, "batch"]
    weights: Float[Array, "batch orderings"]
    assignment: Float[Array, "batch slots entities"]


@partial(jax.jit, static_argnames="temperature")
def oada_xe(
    scores: Float[Array, "batch orderings"],
    orderings: Int[Array, "batch orderings slots"],
    valid: Bool[Array, "batch orderings"],
    *,
    temperature: float = 0.0,
) -> OadaXe:
    """Turns the negative log-likelihoods S of a target's orderings into its loss.

        weights     q = softmax(-S / T)
        assignment  A = Σ q(π) P(π), doubly stochastic
        loss        -T logsumexp(-S / T), whose gradient with respect to S is q

    T = 0 is the minimum of S, the paper's Equation 2; a tie goes to the earlier ordering. T = 1 is
    the negative log-likelihood of the set of entities. `orderings[b, m, i]` is the entity in slot
    i, and orderings that are not `valid` are ignored.

    >>> scores, orderings = jnp.array([[3.0, 1.0]]), jnp.array([[[0, 1], [1, 0]]])
    >>> result = oada_xe(scores, orderings, jnp.array([[True, True]]))
    >>> result.loss.tolist(), result.assignment.tolist()
    ([1.0], [[[0.0, 1.0], [1.0, 0.0]]])
    """

    def one(scores: Array, orderings: Array, valid: Array) -> OadaXe:
        scores = jnp.where(valid, scores, jnp.inf)
        if temperature == 0:
            best = jnp.argmin(scores)
            loss, weights = scores[best], jax.nn.one_hot(best, len(scores))
        else:
            loss = -temperature * jax.nn.logsumexp(-scores / temperature)
            weights = jax.nn.softmax(-scores / temperature)
        permutations = jax.nn.one_hot(orderings, orderings.shape[-1])
        return OadaXe(loss, weights, jnp.sum(weights[:, None, None] * permutations, axis=0))

    return jax.vmap(one)(scores, orderings, valid)


def annealing(
    step: Int[Array, ""] | int, steps: Int[Array, ""] | int, fixed: float | None = None
) -> Float[Array, ""]:
    """τ: unless it is fixed, 0 at the first step, counted from 0, and 1 at the last."""
    return jnp.minimum(step / jnp.maximum(steps - 1, 1) if fixed is None else fixed, 1.0)


def annealed(
    cross_entropy: Float[Array, "batch"], order_agnostic: Float[Array, "batch"], tau: Array
) -> Float[Array, "batch"]:
    """The paper's Equation 3."""
    return (1 - tau) * cross_entropy + tau * order_agnostic
