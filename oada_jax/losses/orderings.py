"""The orderings of a target: listing them, and rewriting the target in one.

A target is a run of slots, each holding one entity's tokens, with fixed tokens before and after.
Slots of one group (one type, under a type order) are adjacent and may trade entities.
"""

import math
import random
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby, islice, permutations, product
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Int

MAX_ORDERINGS = 24

type Ordering = tuple[int, ...]


class Slots(NamedTuple):
    """A padding slot has length 0 and a group of its own."""

    starts: Int[Array, "*batch slots"]
    lengths: Int[Array, "*batch slots"]
    groups: Int[Array, "*batch slots"]


def count_orderings(groups: tuple[int, ...]) -> int:
    return math.prod(math.factorial(len(run)) for run in _runs(groups))


@lru_cache(maxsize=4096)
def list_orderings(groups: tuple[int, ...], seed: int = 0) -> tuple[Ordering, ...]:
    """Every ordering within groups, the given one first.

    Past `MAX_ORDERINGS`, that many candidates: adjacent swaps, then seeded samples.

    >>> list_orderings((0, 0, 1))
    ((0, 1, 2), (1, 0, 2))
    """
    runs = _runs(groups)
    if count_orderings(groups) <= MAX_ORDERINGS:
        return tuple(tuple(chain(*choice)) for choice in product(*map(permutations, runs)))

    found = dict.fromkeys([tuple(range(len(groups))), *islice(_swaps(runs), MAX_ORDERINGS // 2)])
    generator = random.Random(seed)
    while len(found) < MAX_ORDERINGS:
        found[tuple(chain(*(generator.sample(run, len(run)) for run in runs)))] = None
    return tuple(found)


def _runs(groups: tuple[int, ...]) -> list[list[int]]:
    return [list(run) for _, run in groupby(range(len(groups)), key=groups.__getitem__)]


def _swaps(runs: list[list[int]]) -> Iterator[Ordering]:
    given = tuple(chain(*runs))
    for slot in (slot for run in runs for slot in run[:-1]):
        yield (*given[:slot], slot + 1, slot, *given[slot + 2 :])


def reorder(
    target: Int[Array, "target"], slots: Slots, ordering: Int[Array, "slots"]
) -> Int[Array, "target"]:
    """The target with entity `ordering[i]` written in slot i."""
    lengths = slots.lengths[ordering]
    starts = slots.starts[0] + jnp.cumsum(lengths) - lengths
    positions = jnp.arange(len(target))
    inside = (positions >= starts[:, None]) & (positions < (starts + lengths)[:, None])
    shift = jnp.sum(inside * (slots.starts[ordering] - starts)[:, None], axis=0)
    return target[positions + shift]
