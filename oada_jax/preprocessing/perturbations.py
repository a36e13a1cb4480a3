"""Random changes to a training passage, drawn anew at each visit. They are not in the paper.

Type orders vary the target and leave the sentence alone, so a decoder can learn a few dozen
sentences by heart: which tokens are entities, and how many there are. These vary the sentence.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from oada_jax.document import Entity, shifted
from oada_jax.settings import PerturbSettings

_CONTEXT_SWAP_SHARE = 0.3  # The rate for tokens outside entities, as a share of that inside.


@dataclass(frozen=True)
class Sentence:
    tokens: tuple[int, ...]
    word_edges: tuple[int, ...]  # The token at which each word starts, then the number of tokens.
    entities: tuple[Entity, ...]  # In token offsets, from left to right.

    def in_entity(self) -> set[int]:
        return {at for entity in self.entities for at in range(entity.start, entity.end)}


class Perturber:
    def __init__(
        self,
        sentences: Sequence[Sentence],
        neighbours: Mapping[int, Sequence[int]],
        settings: PerturbSettings,
    ) -> None:
        self._sentences, self._neighbours, self._settings = sentences, neighbours, settings
        self._longest = max(len(sentence.tokens) for sentence in sentences)

    def __call__(self, sentence: Sentence, random: np.random.Generator) -> Sentence:
        """Never longer than the longest sentence, so that batches keep their shape."""
        settings = self._settings
        sentence = self._maybe_crop(sentence, random)
        if random.random() < settings.erase:
            sentence = erase_entities(sentence)
        elif random.random() < settings.join:
            other = self._maybe_crop(_pick(self._sentences, random), random)
            if len(sentence.tokens) + len(other.tokens) <= self._longest:
                sentence = join(sentence, other)
        return swap_tokens(sentence, self._neighbours, settings.swap, random)

    def _maybe_crop(self, sentence: Sentence, random: np.random.Generator) -> Sentence:
        is_drawn = random.random() < self._settings.crop
        is_long = len(sentence.word_edges) > self._settings.shortest_cropped
        return crop(sentence, random) if is_drawn and is_long else sentence


def crop(sentence: Sentence, random: np.random.Generator) -> Sentence:
    """A run of whole words that cuts no entity."""
    inner = {at for entity in sentence.entities for at in range(entity.start + 1, entity.end)}
    cuts = [edge for edge in sentence.word_edges if edge not in inner]
    start, end = sorted(random.choice(cuts, 2, replace=False).tolist())
    return Sentence(
        sentence.tokens[start:end],
        tuple(edge - start for edge in sentence.word_edges if start <= edge <= end),
        shifted([e for e in sentence.entities if start <= e.start < end], -start),
    )


def join(first: Sentence, second: Sentence) -> Sentence:
    offset = len(first.tokens)
    return Sentence(
        first.tokens + second.tokens,
        first.word_edges + tuple(edge + offset for edge in second.word_edges[1:]),
        first.entities + shifted(second.entities, offset),
    )


def erase_entities(sentence: Sentence) -> Sentence:
    """Few-shot samples hold no entity-free sentence, though real text is full of them."""
    erased = sentence.in_entity()
    words = [sentence.tokens[a:b] for a, b in pairwise(sentence.word_edges) if a not in erased]
    if not words:
        return sentence
    return Sentence(sum(words, ()), (0, *accumulate(map(len, words))), ())


def swap_tokens(
    sentence: Sentence,
    neighbours: Mapping[int, Sequence[int]],
    rate: float,
    random: np.random.Generator,
) -> Sentence:
    """Replaces tokens by ones that the backbone finds alike, such as "Belgian" by "Swedish"."""
    in_entity, tokens = sentence.in_entity(), list(sentence.tokens)
    for at, draw in enumerate(random.random(len(tokens))):
        others = neighbours.get(tokens[at])
        if others and draw < rate * (1 if at in in_entity else _CONTEXT_SWAP_SHARE):
            tokens[at] = _pick(others, random)
    return Sentence(tuple(tokens), sentence.word_edges, sentence.entities)


def _pick[Item](items: Sequence[Item], random: np.random.Generator) -> Item:
    return items[int(random.integers(len(items)))]
