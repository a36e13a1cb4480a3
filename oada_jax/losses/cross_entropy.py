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
