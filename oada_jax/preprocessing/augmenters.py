"""Augmenters by name. Each takes documents and their labels' plain words, and gives documents."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from oada_jax.document import Document
from oada_jax.preprocessing.orders import instruction, rearrange, type_orders

Augmenter = Callable[[Sequence[Document], Mapping[str, str]], Iterable[Document]]


def permutation(documents: Sequence[Document], names: Mapping[str, str]) -> Iterator[Document]:
    """OADA's dataset: each document under each type order, with its entities in that order."""
    orders = type_orders(tuple(names), seed=0)
    for document in documents:
        for order in orders:
            target = [
                {"start": e.start, "end": e.end, "label": e.label, "text": document.mention(e)}
                for e in chain(*rearrange(document.entities, order))
            ]
            words = instruction(order, names).strip()
            added = {"order": list(order), "instruction": words, "target": target}
            yield replace(document, fields={**document.fields, **added})


AUGMENTERS: dict[str, Augmenter] = {"permutation": permutation}
