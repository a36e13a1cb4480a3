"""The `slots` scheme, after PromptNER: an encoder fills a prompt with each entity, all at once.

There is a prompt at each word and a spare one at the end. From left to right, any prompt may hold
any entity. Under a type order, the prompts at the entities' first words hold them in that order.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax.decoding.spans import Candidate
from oada_jax.document import Entity
from oada_jax.errors import OadaError
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params, split
from oada_jax.models.places import placed
from oada_jax.models.slots import Fillings, SlotFiller, new_slot_head, pointing_nearby
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, Order, rearrange
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.candidates import PASSAGES_AT_A_TIME, CandidateScheme
from oada_jax.settings import PredictSettings, Settings
from oada_jax.training.slots import EMPTY, SlotCriterion, SlotExample


def _likeliest(
    network: SlotFiller,
    hidden: Float[Array, "capacity width"],
    tokens: Int[Array, "rows length"],
    packing: Packing,
) -> tuple[Array, ...]:
    """At a row's n-th token, what its n-th prompt holds."""

    def choose(fillings: Fillings) -> tuple[Array, ...]:
        prompts, first = jnp.arange(len(fillings.filled)), fillings.first.argmax(axis=1)
        lasts = fillings.last(prompts[:, None], first[:, None], prompts)
        lasts = jnp.where(prompts >= first[:, None], lasts, -jnp.inf)
        types = fillings.types(prompts, first, last := lasts.argmax(axis=1))
        log_prob = jnp.minimum(fillings.first.max(axis=1) + lasts.max(axis=1), 0)
        chance = jax.nn.sigmoid(fillings.filled) * jnp.exp(log_prob)
        return fillings.filled, chance, first, last, types

    most = tokens.shape[1] // 2  # A word takes a mask and at least one token.
    columns = jax.vmap(choose)(network.fillings(packing.unpack(hidden), tokens, most))
    cells = jnp.minimum(jnp.arange(tokens.shape[1]), most - 1)
    return tuple(packing.pack(column[:, cells]) for column in columns)


class SlotScheme(CandidateScheme):
    name, network, head, has_orders = "slots", SlotFiller, _likeliest, True

    def new_head(self, seed: int) -> Params:
        return new_slot_head(self.architecture.width, len(self.labels), seed)

    def criterion(self, model: SlotFiller, settings: Settings) -> SlotCriterion:
        if settings.oada.assignment == "sinkhorn" or settings.oada.temperature:
            raise OadaError("The slots scheme has no soft assignment: its matching is exact.")
        return SlotCriterion(model, settings.oada)

    def source(self, passage: Sentence, order: Order, spare: int = 1) -> list[int]:
        shape, prefix = self.architecture, self.prefix(order)
        edges = [*passage.word_edges[:-1], *passage.word_edges[-1:] * spare]
        masks = (placed(shape.mask_token, len(prefix) + edge, shape) for edge in edges)
        return [*masks, *prefix, *passage.tokens, shape.end_token]

    def example(self, passage: Sentence, order: Order) -> SlotExample:
        word_at = {edge: word for word, edge in enumerate(passage.word_edges)}
        count, ordered = max(len(word_at), len(passage.entities)), order != LEFT_TO_RIGHT
        groups = rearrange(passage.entities, order)
        held = [
            (self.labels.index(e.label), word_at[e.start], word_at[e.end] - 1, ordered * number)
            for number, group in enumerate(groups, start=1)
            for e in group
        ]
        targets = [(EMPTY, 0, 0, 0)] * count
        wanted = sorted(word_at[entity.start] for entity in chain(*groups))
        for prompt, target in zip(_spread(wanted, count), held, strict=True):
            targets[prompt] = target
        source = self.source(passage, order, spare=count - len(word_at) + 1)
        labels, firsts, lasts, numbers = zip(*targets, strict=True)
        return SlotExample(source, labels, firsts, lasts, numbers, ordered)

    def find(
        self,
        model: SlotFiller,
        weights: Params,
        jobs: Sequence[tuple[Sentence, Order]],
        settings: PredictSettings,
    ) -> Iterator[tuple[int, list[Entity]]]:
        retyper, weights = split(weights, "^retyper")
        if all(order == LEFT_TO_RIGHT for _, order in jobs):
            # Type orders teach a prompt to point far off, and two would then hold one entity.
            weights = pointing_nearby(weights, words_back=self.task.layers - 1)
        for first in range(0, len(jobs), PASSAGES_AT_A_TIME):
            some = jobs[first : first + PASSAGES_AT_A_TIME]
            passages, sources = [passage for passage, _ in some], [self.source(*j) for j in some]
            found: list[list[Candidate]] = [[] for _ in some]
            for job, columns in self._read(model, weights, sources):
                found[job] = _held(columns, len(passages[job].word_edges), settings.end_penalty)
            self._retype(model, weights, retyper, passages, found)
            for job, (passage, own) in enumerate(zip(passages, found, strict=True), first):
                ranked = sorted(own, key=attrgetter("score"), reverse=True)
                yield job, list(dict.fromkeys(self._entity(passage, one) for one in ranked))


def _held(columns: Sequence[np.ndarray], prompts: int, penalty: float) -> list[Candidate]:
    filled, chances, firsts, lasts, types, *_ = columns
    return [
        Candidate(int(firsts[at]), int(lasts[at]) + 1, float(chances[at]), types[at])
        for at in np.flatnonzero(filled[:prompts] + penalty > 0)
    ]


def _spread(wanted: Sequence[int], count: int) -> list[int]:
    """Distinct prompts out of `count`, in order, each as near as can be to the wanted one."""
    prompts = [-1]
    for done, prompt in enumerate(wanted):
        prompts.append(min(max(prompt, prompts[-1] + 1), count - len(wanted) + done))
    return prompts[1:]
