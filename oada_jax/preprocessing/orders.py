"""Order-agnostic augmentation: type orders and entity rearrangement (sections 3.2 and 3.3)."""

import math
import random
from collections.abc import Mapping, Sequence
from itertools import permutations

from oada_jax.document import Entity
from oada_jax.errors import OadaError
from oada_jax.settings import PredictSettings

# A permutation of the labels. The empty order stands for "from left to right".
type Order = tuple[str, ...]
LEFT_TO_RIGHT: Order = ()

_ALL_ORDERS_UP_TO = 24
_SAMPLED_ORDERS = 20


class Position(str):
    """In an order, in place of a label (Appendix A): the n-th entity, and every fourth after it."""


POSITIONS = tuple(map(Position, "1234"))


def type_orders(labels: Sequence[str], seed: int, count: int | None = None) -> list[Order]:
    """`count` distinct orders, or all there are. By default all up to 24, and otherwise 20."""
    total = math.factorial(len(labels))
    if count is None:
        count = total if total <= _ALL_ORDERS_UP_TO else _SAMPLED_ORDERS
    if count >= total:
        return list(permutations(labels))
    generator = random.Random(seed)
    orders: dict[Order, None] = {}
    while len(orders) < count:
        orders[tuple(generator.sample(labels, len(labels)))] = None
    return list(orders)


def decoding_orders(labels: Sequence[str], settings: PredictSettings) -> list[Order]:
    if settings.votes > 1:
        return type_orders(labels, seed=0, count=settings.votes)
    if not settings.order:
        return [LEFT_TO_RIGHT]
    order = tuple(label.strip() for label in settings.order.split(","))
    if sorted(order) != sorted(labels):
        raise OadaError(f"predict.order must name each label once, as in {','.join(labels)}.")
    return [order]


def rearrange(entities: Sequence[Entity], order: Order) -> list[list[Entity]]:
    """The entities in groups, in the order's sequence. Within a group any sequence is right.

    From left to right only one sequence is right, so each entity is a group of its own.
    """
    if order == LEFT_TO_RIGHT:
        return [[entity] for entity in entities]
    groups: dict[str, list[Entity]] = {label: [] for label in order}
    for at, entity in enumerate(entities):
        is_by_position = isinstance(order[0], Position)
        groups[POSITIONS[at % len(POSITIONS)] if is_by_position else entity.label].append(entity)
    return [group for group in groups.values() if group]


def instruction(order: Order, names: Mapping[str, str]) -> str:
    """The words that tell the model which order to follow.

    Left to right, which prediction uses, is the shortest: every text pays for its length.
    """
    return "".join(f" {key if isinstance(key, Position) else names[key]}" for key in order) + ":"
