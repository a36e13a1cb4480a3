"""Which examples each step trains on, as a function of (seed, step) alone."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from oada_jax.training.criterion import Example

_BLOCK_STEPS = 32


class Schedule:
    """Visits every passage once an epoch, and under each of its variants (orders) in turn.

    The examples of a block of steps are dealt into batches of nearly equal size in tokens, so that
    a compiled shape is nearly full at every step.
    """

    def __init__(
        self,
        make_example: Callable[[int, int, np.random.Generator], Example],
        *,
        passages: int,
        variants: int,
        batch_size: int,
        seed: int,
    ) -> None:
        self._make_example, self.passages, self._variants = make_example, passages, variants
        self._batch_size, self.seed = batch_size, seed
        self._block = lru_cache(maxsize=1)(self._deal_block)
        self._epoch = lru_cache(maxsize=1)(lambda epoch: self._shuffled(passages, 0, epoch))

    def examples(self, step: int) -> list[Any]:
        """`step` counts from 0."""
        block, offset = divmod(step, _BLOCK_STEPS)
        return self._block(block)[offset]

    def _deal_block(self, block: int) -> list[list[Example]]:
        size = _BLOCK_STEPS * self._batch_size
        examples = [self._visit(visit) for visit in range(block * size, (block + 1) * size)]
        batches = deal(examples, _BLOCK_STEPS)
        return [batches[index] for index in self._shuffled(_BLOCK_STEPS, 1, block)]

    def _visit(self, visit: int) -> Example:
        epoch, offset = divmod(visit, self.passages)
        passage = self._epoch(epoch)[offset]
        variant = self._shuffled(self._variants, 2, passage)[epoch % self._variants]
        return self._make_example(passage, variant, np.random.default_rng([self.seed, 3, visit]))

    def _shuffled(self, count: int, *stream: int) -> list[int]:
        return np.random.default_rng([self.seed, *stream]).permutation(count).tolist()


def deal[Item: Example](examples: Sequence[Item], hands: int) -> list[list[Item]]:
    """Splits examples evenly in number and, greedily, in source and target tokens."""
    sizes = np.array([(len(example.source), len(example.target)) for example in examples], float)
    sizes /= np.maximum(sizes.sum(axis=0), 1)
    most = -(-len(examples) // hands)
    dealt: list[list[Item]] = [[] for _ in range(hands)]
    loads = np.zeros((hands, 2))
    for index in np.argsort(-sizes.max(axis=1), kind="stable"):
        hand = np.argmin((loads + sizes[index]).max(axis=1))
        dealt[hand].append(examples[index])
        loads[hand] = np.inf if len(dealt[hand]) == most else loads[hand] + sizes[index]
    return dealt
