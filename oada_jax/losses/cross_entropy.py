"""Cross entropy of whole targets."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def sequence_nll(
    log_probs: Float[Array, "*batch target choices"],
    targets: Int[Array, "*batch target"],
    lengths: Int[Array, "*batch"],
) -> Float[Array, "*batch"]:
    """The negative log-likelihood of each target, summed over its tokens."""
    chosen = jnp.take_along_axis(log_probs, targets[..., None], axis=-1)[..., 0]
    return -jnp.sum(chosen, axis=-1, where=jnp.arange(targets.shape[-1]) < lengths[..., None])


def nll_bounds(
    log_probs: Float[Array, "target choices"],
    scored: Int[Array, "target"],
    others: Int[Array, "others target"],
    length: Int[Array, ""],
) -> Float[Array, "others"]:
    """Lower bounds on other targets' negative log-likelihoods, from a pass over the `scored` one.

    That pass has the true cost of each token of another, up to the first that differs, inclusive.
    """
    shared = jnp.cumprod(others == scored, axis=1).sum(axis=1)
    return sequence_nll(log_probs[None], others, jnp.minimum(shared + 1, length))
