"""What a model makes of given pairs, with no training."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from statistics import fmean

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.training.batches import Batch, BatchShape, Pair, make_batch

_PAIRS_AT_A_TIME = 16


def mean_entropies(model: Seq2Seq, params: Params, sets: Sequence[Sequence[Pair]]) -> list[float]:
    """For each set, the mean over its pairs of the output's entropy at a token (Appendix G)."""
    each = _each_log_probs(model, params, list(chain(*sets)))
    entropies = (-(np.exp(own) * own).sum(axis=1).mean() for own in each)
    return [fmean(islice(entropies, len(pairs))) for pairs in sets]


def negative_log_likelihoods(model: Seq2Seq, params: Params, pairs: Sequence[Pair]) -> list[float]:
    each = zip(_each_log_probs(model, params, pairs), pairs, strict=True)
    return [-own[np.arange(len(own)), pair.target].sum().item() for own, pair in each]


def _each_log_probs(
    model: Seq2Seq, params: Params, pairs: Sequence[Pair]
) -> Iterator[Float[np.ndarray, "target choices"]]:
    starts = range(0, len(pairs), _PAIRS_AT_A_TIME)
    parts = [pairs[first : first + _PAIRS_AT_A_TIME] for first in starts]
    shape, weights = BatchShape.fitting(parts), jax.device_put(model.frozen(params))
    for part in parts:
        rows = np.asarray(_log_probs(model, shape, weights, make_batch(part, shape)))
        yield from (row[: len(pair.target)] for row, pair in zip(rows, part, strict=False))


@partial(jax.jit, static_argnums=(0, 1))
def _log_probs(
    model: Seq2Seq, shape: BatchShape, params: Params, batch: Batch
) -> Float[Array, "pairs target choices"]:
    network = model.with_params(params)
    memory = network.encode(batch.source, batch.source_lengths, capacity=shape.source_tokens)
    inputs = network.shifted(jnp.take_along_axis(batch.vocabulary, batch.target, axis=1))
    hidden = network.decode(inputs, batch.target_lengths, memory, capacity=shape.target_tokens)
    return jax.nn.log_softmax(network.logits(hidden, batch.vocabulary, memory))
