"""Many samples of free text for each source, computing each distinct prefix once.

Samples of one source mostly begin alike, so they form a tree. The cache is one row that holds the
nodes of a few sources' trees, and a mask shows each node its own ancestors and source. The result
is what drawing each sample by itself would give.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from oada_jax.decoding.sizes import length_bucket
from oada_jax.models.attention import KeyValues, StoredKeyValues, mask_bias
from oada_jax.models.dropout import NO_DROPOUT
from oada_jax.models.packing import HostArray, Packing, lengths_of, padded
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.stack import Cache, Memory, Pass

TOP_K = 50
_FED = 64  # Nodes in a step.
_SOURCE_CELLS, _FIRST_ROOM = 256, 512

type Tokens = tuple[int, ...]


class _Node(NamedTuple):
    source: int  # Its row in the group.
    written: Tokens  # After the decoder's start token.
    samples: np.ndarray  # The numbers of those that pass through it.
    ancestors: Tokens  # Their slots in the cache.


class _Step(NamedTuple):
    tokens: Int[Array, "fed"]
    sources: Int[Array, "fed"]
    slots: Int[Array, "fed"]
    visible: Bool[Array, "fed room"]
    key_positions: Int[Array, "room"]


def longest_sample(source: Sequence[int]) -> int:
    return 2 * len(source) + 8


def uniforms(seed: int, index: int, count: int, source: Sequence[int]) -> np.ndarray:
    """The randomness of each sample at each position, whatever else is sampled beside it."""
    return np.random.default_rng([seed, index]).random((count, longest_sample(source)))


def sample(
    model: Seq2Seq, weights: Params, sources: Sequence[Sequence[int]], *, count: int, seed: int
) -> Iterator[tuple[int, list[Tokens | None]]]:
    """Each source's index and samples, without the end token. None is one that did not end."""
    waiting = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
    weights = jax.device_put(weights)  # Or every step would copy the tables from the host.
    while waiting:
        length = length_bucket(len(sources[waiting[0]]))
        rows = max(1, _SOURCE_CELLS // length)
        group, waiting = waiting[:rows], waiting[rows:]
        own = [*(sources[index] for index in group), *[()] * (rows - len(group))]
        memory = _encode(model, weights, padded(own, length), lengths_of(own))
        draws = [uniforms(seed, index, count, sources[index]) for index in group]
        yield from zip(group, _grow(model, weights, memory, draws), strict=True)


def _grow(
    model: Seq2Seq, weights: Params, memory: Memory, draws: Sequence[np.ndarray]
) -> list[list[Tokens | None]]:
    """Deepest first, so that finished branches give their slots back."""
    samples: list[list[Tokens | None]] = [[None] * len(own) for own in draws]
    pending = [_Node(source, (), np.arange(len(own)), ()) for source, own in enumerate(draws)]
    # Small again for each group, since a step reads all of the cache's room.
    cache = model.empty_cache(1, _FIRST_ROOM)
    key_positions: HostArray = np.zeros(_FIRST_ROOM, np.int32)
    while pending:
        taken = {slot for node in pending for slot in node.ancestors}
        if len(taken) + _FED > len(key_positions):
            cache, key_positions = _doubled(cache), np.pad(key_positions, (0, len(key_positions)))
        slots = [slot for slot in range(len(taken) + _FED) if slot not in taken][:_FED]
        pending.sort(key=lambda node: len(node.written))
        pending, fed = pending[:-_FED], pending[-_FED:]
        step = _arrays(fed, slots, key_positions, model.architecture.decoder_start_token)
        best, cache = _extend(model, weights, memory, cache, step)

        for node, slot, cumulative, tokens in zip(fed, slots, *jax.device_get(best), strict=False):
            own, depth = draws[node.source], len(node.written)
            chosen = tokens[np.searchsorted(cumulative[:-1], own[node.samples, depth], "right")]
            for token in dict.fromkeys(chosen.tolist()):
                followers = node.samples[chosen == token]
                if token == model.architecture.end_token:
                    for number in followers:
                        samples[node.source][number] = node.written
                elif depth + 1 < own.shape[1]:
                    written, ancestors = (*node.written, token), (*node.ancestors, slot)
                    pending.append(_Node(node.source, written, followers, ancestors))
    return samples


def _arrays(fed: Sequence[_Node], slots: list[int], key_positions: HostArray, start: int) -> _Step:
    """It notes the nodes' positions in `key_positions`."""
    visible: HostArray = np.zeros((_FED, len(key_positions)), bool)
    for row, node in enumerate(fed):
        visible[row, [*node.ancestors, slots[row]]] = True
        key_positions[slots[row]] = len(node.written)
    tokens = [(start, *node.written)[-1] for node in fed]
    columns = padded([tokens, [node.source for node in fed], slots], _FED)
    return _Step(columns[0], columns[1], columns[2], visible, key_positions.copy())


@partial(jax.jit, static_argnames="model")
def _encode(
    model: Seq2Seq, weights: Params, sources: Int[Array, "rows length"], lengths: Int[Array, "rows"]
) -> Memory:
    """The sources side by side in one row. The bias keeps a row for each."""
    memory = model.with_params(weights).encode(sources, lengths)

    def joined(x: Float[Array, "rows heads length head_width"]) -> Array:
        return x.swapaxes(0, 1).reshape(1, x.shape[1], -1, x.shape[3])

    layers = tuple(KeyValues(*map(joined, layer)).stored() for layer in memory.layers)
    own = jnp.eye(len(sources), dtype=bool)[..., None]
    return Memory(layers, (mask_bias(own) + memory.bias[:, 0, 0]).reshape(len(sources), -1))


@partial(jax.jit, static_argnames="model", donate_argnames="cache")
def _extend(
    model: Seq2Seq, weights: Params, memory: Memory, cache: Cache, step: _Step
) -> tuple[tuple[Float[Array, "fed top"], Int[Array, "fed top"]], Cache]:
    """Each node's likeliest next tokens, and their cumulative probabilities."""
    network = model.with_params(weights)
    shared = Pass(
        Packing.of(jnp.full(1, _FED), _FED),
        step.key_positions[step.slots][None],
        mask_bias(step.visible)[None, None],
        NO_DROPOUT,
        step.slots[None],
        step.key_positions,
    )
    memory = memory._replace(bias=memory.bias[step.sources][None, None])
    hidden, cache = network.feed(step.tokens[None], shared, memory, cache)
    logits, tokens = jax.lax.top_k(network.vocabulary.all_logits(hidden), TOP_K)
    return (jnp.cumsum(jax.nn.softmax(logits), axis=1), tokens), cache


def _doubled(cache: Cache) -> Cache:
    return tuple(
        StoredKeyValues(jnp.tile(keys, 2), jnp.tile(values, (2, 1))) for keys, values in cache
    )
