"""Input-output pairs as arrays of one shape for many steps, so that they share a compilation."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Int

from oada_jax.losses.orderings import MAX_ORDERINGS, Slots, count_orderings, list_orderings
from oada_jax.models.packing import HostArray, lengths_of, padded


class Pair(NamedTuple):
    """A source in tokens, and its target in symbols: indices into `vocabulary`."""

    source: Sequence[int] = ()
    vocabulary: Sequence[int] = ()
    opening: Sequence[int] = ()
    entities: Sequence[Sequence[int]] = ()
    closing: Sequence[int] = ()
    groups: tuple[int, ...] = ()  # Entities of one group may be written in any sequence.

    @property
    def target(self) -> list[int]:
        return [*self.opening, *chain(*self.entities), *self.closing]


class Batch(NamedTuple):
    source: Int[Array, "pairs source"]
    source_lengths: Int[Array, "pairs"]
    vocabulary: Int[Array, "pairs choices"]
    target: Int[Array, "pairs target"]
    target_lengths: Int[Array, "pairs"]
    slots: Slots
    orderings: Int[Array, "pairs orderings slots"]
    listed: Bool[Array, "pairs orderings"]  # False on padding.
    incomplete: Bool[Array, "pairs"]  # There are more orderings than are listed.


@dataclass(frozen=True)
class BatchShape:
    """The sizes of one device's batch. `*_tokens` bound the sum of its lengths."""

    pairs: int = 1
    source: int = 8
    target: int = 8
    choices: int = 16
    slots: int = 4
    orderings: int = 1
    source_tokens: int = 16
    target_tokens: int = 16

    @staticmethod
    def fitting(batches: Iterable[Sequence[Pair]]) -> "BatchShape":
        """Rounded up to multiples of the defaults, so that similar runs share a compilation."""
        needs = np.max([astuple(_needs(pairs)) for pairs in batches if pairs], axis=0)
        multiples = astuple(BatchShape())
        return BatchShape(*(-(-np.maximum(needs, 1) // multiples) * multiples).tolist())


def _needs(pairs: Sequence[Pair]) -> BatchShape:
    sources, targets = [len(pair.source) for pair in pairs], [len(pair.target) for pair in pairs]
    return BatchShape(
        pairs=len(pairs),
        source=max(sources),
        target=max(targets),
        choices=max(len(pair.vocabulary) for pair in pairs),
        slots=max(len(pair.groups) for pair in pairs),
        orderings=min(MAX_ORDERINGS, max(count_orderings(pair.groups) for pair in pairs)),
        source_tokens=sum(sources),
        target_tokens=sum(targets),
    )


def make_batch(pairs: Sequence[Pair], shape: BatchShape, seed: int = 0) -> Batch:
    """Short of `shape.pairs`, it is filled with empty pairs, which add nothing to the loss."""
    pairs = [*pairs, *[Pair()] * (shape.pairs - len(pairs))]
    lengths = [[len(entity) for entity in pair.entities] for pair in pairs]
    starts = [
        list(accumulate(row, initial=len(pair.opening)))[:-1]
        for pair, row in zip(pairs, lengths, strict=True)
    ]
    known_groups = padded([pair.groups for pair in pairs], shape.slots, fill=-1)
    slot_numbers = np.arange(shape.slots, dtype=np.int32)
    groups: HostArray = np.where(known_groups >= 0, known_groups, shape.slots + slot_numbers)
    incomplete: HostArray = np.array([count_orderings(p.groups) > MAX_ORDERINGS for p in pairs])

    orderings: HostArray = np.tile(slot_numbers, (shape.pairs, shape.orderings, 1))
    listed: HostArray = np.zeros((shape.pairs, shape.orderings), bool)
    for row, pair in enumerate(pairs):
        known = list_orderings(pair.groups, seed)
        orderings[row, : len(known), : len(pair.groups)] = known
        listed[row, : len(known)] = True

    return Batch(
        source=padded([pair.source for pair in pairs], shape.source),
        source_lengths=lengths_of([pair.source for pair in pairs]),
        vocabulary=padded([pair.vocabulary for pair in pairs], shape.choices, fill=-1),
        target=padded([pair.target for pair in pairs], shape.target),
        target_lengths=lengths_of([pair.target for pair in pairs]),
        slots=Slots(
            starts=padded(starts, shape.slots),
            lengths=padded(lengths, shape.slots),
            groups=groups,
        ),
        orderings=orderings,
        listed=listed,
        incomplete=incomplete,
    )
