"""Which pairs each step trains on, as a function of (seed, step) alone."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from oada_jax.training.batches import Pair

_BLOCK_STEPS = 32


class Schedule:
    """Visits every passage once an epoch, and under each of its variants (orders) in turn.

    The pairs of a block of steps are dealt into batches of nearly equal size in tokens, so that
    the one compiled shape is nearly full at every step.
    """

    def __init__(
        self,
        make_pair: Callable[[int, int, np.random.Generator], Pair],
        *,
        passages: int,
        variants: int,
        batch_size: int,
        seed: int,
    ) -> None:
        self._make_pair, self.passages, self._variants = make_pair, passages, variants
        self._batch_size, self._seed = batch_size, seed
        self._block = lru_cache(maxsize=1)(self._deal_block)
        self._epoch = lru_cache(maxsize=1)(lambda epoch: self._shuffled(passages, 0, epoch))

    def pairs(self, step: int) -> list[Pair]:
        """`step` counts from 0."""
        block, offset = divmod(step, _BLOCK_STEPS)
        return self._block(block)[offset]

    def _deal_block(self, block: int) -> list[list[Pair]]:
        size = _BLOCK_STEPS * self._batch_size
        pairs = [self._visit(visit) for visit in range(block * size, (block + 1) * size)]
        batches = deal(pairs, _BLOCK_STEPS)
        return [batches[index] for index in self._shuffled(_BLOCK_STEPS, 1, block)]

    def _visit(self, visit: int) -> Pair:
        epoch, offset = divmod(visit, self.passages)
        passage = self._epoch(epoch)[offset]
        variant = self._shuffled(self._variants, 2, passage)[epoch % self._variants]
        return self._make_pair(passage, variant, np.random.default_rng([self._seed, 3, visit]))

    def _shuffled(self, count: int, *stream: int) -> list[int]:
        return np.random.default_rng([self._seed, *stream]).permutation(count).tolist()


def deal(pairs: Sequence[Pair], hands: int) -> list[list[Pair]]:
    """Splits pairs evenly in number and, greedily, in source and target tokens."""
    sizes = np.array([(len(pair.source), len(pair.target)) for pair in pairs], float)
    sizes /= sizes.sum(axis=0)
    most = -(-len(pairs) // hands)
    dealt: list[list[Pair]] = [[] for _ in range(hands)]
    loads = np.zeros((hands, 2))
    for index in np.argsort(-sizes.max(axis=1), kind="stable"):
        hand = np.argmin((loads + sizes[index]).max(axis=1))
        dealt[hand].append(pairs[index])
        loads[hand] = np.inf if len(dealt[hand]) == most else loads[hand] + sizes[index]
    return dealt
