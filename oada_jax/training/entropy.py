"""How unsure a model is of a set of pairs, by which Appendix G chooses among orders."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.training.batches import Batch, BatchShape, Pair, make_batch

_PAIRS_AT_A_TIME = 16


def mean_entropies(model: Seq2Seq, params: Params, sets: Sequence[Sequence[Pair]]) -> list[float]:
    """For each set, the mean over its pairs of the output's entropy at a target token."""
    parts = [
        [
            pairs[first : first + _PAIRS_AT_A_TIME]
            for first in range(0, len(pairs), _PAIRS_AT_A_TIME)
        ]
        for pairs in sets
    ]
    shape = BatchShape.fitting(part for own in parts for part in own)
    entropies = partial(_entropies, model, shape, jax.device_put(model.frozen(params)))
    return [
        np.concatenate([entropies(make_batch(part, shape))[: len(part)] for part in own]).mean()
        for own in parts
    ]


@partial(jax.jit, static_argnums=(0, 1))
def _entropies(
    model: Seq2Seq, shape: BatchShape, params: Params, batch: Batch
) -> Float[Array, "pairs"]:
    network, lengths = model.with_params(params), batch.target_lengths
    memory = network.encode(batch.source, batch.source_lengths, capacity=shape.source_tokens)
    inputs = network.shifted(jnp.take_along_axis(batch.vocabulary, batch.target, axis=1))
    hidden = network.decode(inputs, lengths, memory, capacity=shape.target_tokens)
    chances = jax.nn.softmax(network.logits(hidden, batch.vocabulary, memory))
    is_real = jnp.arange(shape.target) < lengths[:, None]
    return jax.scipy.special.entr(chances).sum(axis=2).mean(axis=1, where=is_real)
