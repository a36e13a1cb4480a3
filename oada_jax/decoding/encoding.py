"""An encoder's reading of many sources, in full batches of few shapes."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

from oada_jax import devices
from oada_jax.decoding.sizes import length_bucket, power_of_four, power_of_two, take
from oada_jax.models.encoder import Encoder
from oada_jax.models.packing import Packing, lengths_of, padded
from oada_jax.models.params import Params

# From the network, its packed output, its input and their packing, to arrays that are packed too.
type Head = Callable[[Any, Array, Array, Packing], tuple[Array, ...]]

_CPU_TOKENS, _ACCELERATOR_TOKENS = 2**10, 2**14  # In a batch.


def read_tokens(
    model: Encoder, weights: Params, sources: Sequence[Sequence[int]], head: Head
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Each source's index, and what `head` makes of its tokens."""
    waiting: list[tuple[list[list[int]], Any]] = []
    for groups, capacity, rows, length in _batches([len(source) for source in sources]):
        chosen = [[*(sources[i] for i in own), *[()] * (rows - len(own))] for own in groups]
        tokens, lengths = devices.stack([(padded(own, length), lengths_of(own)) for own in chosen])
        waiting.append((groups, _read(model, head, capacity, weights, tokens, lengths)))
        if len(waiting) > 1:  # The devices go on with the next batch meanwhile.
            yield from _split(*waiting.pop(0), sources)
    for last in waiting:
        yield from _split(*last, sources)


@devices.on_each(static=("model", "head", "capacity"), shared=("weights",))
def _read(
    model: Encoder,
    head: Head,
    capacity: int,
    weights: Params,
    tokens: Int[Array, "rows length"],
    lengths: Int[Array, "rows"],
) -> tuple[Array, ...]:
    network = model.with_params(weights)
    hidden = network.encode(tokens, lengths, capacity=capacity)
    return head(network, hidden, tokens, Packing.of(lengths, tokens.shape[1], capacity))


def _batches(sizes: Sequence[int]) -> Iterator[tuple[list[list[int]], int, int, int]]:
    """Each device's sources; and the batch's tokens, rows and length."""
    most = _CPU_TOKENS if jax.default_backend() == "cpu" else _ACCELERATOR_TOKENS
    buckets = defaultdict(list)
    for index in sorted(range(len(sizes)), key=sizes.__getitem__):
        buckets[length_bucket(sizes[index])].append(index)
    for length, indices in buckets.items():
        total = sum(sizes[index] for index in indices)
        capacity = max(length, min(most, power_of_four(total // devices.local_count() + 1) // 2))
        rows = power_of_two(-(-capacity * len(indices) // total))
        queue = deque((index, sizes[index]) for index in indices)
        while queue:
            groups = [take(queue, rows, capacity) for _ in range(devices.local_count())]
            yield groups, capacity, rows, length


def _split(
    groups: Sequence[Sequence[int]], results: Sequence[Array], sources: Sequence[Sequence[int]]
) -> Iterator[tuple[int, list[np.ndarray]]]:
    arrays = jax.device_get(results)
    for device, indices in enumerate(groups):
        end = 0
        for index in indices:
            start, end = end, end + len(sources[index])
            yield index, [array[device, start:end] for array in arrays]
