"""Augmenters by name. Each makes variants of labelled sentences, with the labels kept aligned."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import chain
from pathlib import Path

import numpy as np

from oada_jax.document import Document
from oada_jax.errors import OadaWarning
from oada_jax.preprocessing.editing import sentences
from oada_jax.preprocessing.orders import instruction, rearrange, type_orders
from oada_jax.settings import AUGMENTERS, AugmentSettings

MOST_TUNING_STEPS = 500  # Of an augmenter's own model, which would otherwise outlast the tagger's.


@dataclass(frozen=True)
class Job:
    """An augmenter takes sentences and this, and gives a list of variants for each sentence."""

    names: Mapping[str, str]  # Each label's plain words.
    settings: AugmentSettings
    wanted: int  # Variants of each sentence. An augmenter may find fewer, or more.
    seed: int = 0
    dtype: str = "auto"
    cache: Path | None = None  # Where sampled paraphrases may be kept for other runs.


def augment(documents: Sequence[Document], job: Job) -> list[Document]:
    """Distinct variants, whose fields name their `augmenter` and their `original` sentence."""
    originals = list(dict.fromkeys(part for whole in documents for part in sentences(whole)))
    seen, variants = {original.text for original in originals}, []
    for name in job.settings.names:
        module, function = AUGMENTERS[name].split(".")
        augmenter = getattr(import_module(f"{__package__}.{module}"), function)
        for original, own in zip(originals, augmenter(originals, job), strict=True):
            for variant in own:
                if variant.text not in seen:
                    seen.add(variant.text)
                    fields = {"augmenter": name, "original": original.text}
                    variants.append(replace(variant, fields=fields))
        if not variants or variants[-1].fields["augmenter"] != name:
            warnings.warn(
                f"{name} made no usable variant of any sentence.", OadaWarning, stacklevel=2
            )
    return variants


def draw(variants: Sequence[Document], copies: int, seed: int) -> list[Document]:
    """Up to `copies` of each sentence from each augmenter: FSx1 and FSx2, without FS itself."""
    pools = defaultdict(list)
    for variant in variants:
        pools[variant.fields["augmenter"], variant.fields["original"]].append(variant)
    random = np.random.default_rng([seed, 6])
    return [pool[at] for pool in pools.values() for at in random.permutation(len(pool))[:copies]]


def permuted(documents: Sequence[Document], names: Mapping[str, str]) -> Iterator[Document]:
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
