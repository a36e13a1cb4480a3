"""The `slots` scheme, after PromptNER: an encoder fills a prompt with each entity, all at once.

There is a prompt at each word and a spare one at the end. From left to right, any prompt may hold
any entity. Under a type order, the prompts at the entities' first words hold them in that order.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax.decoding.encoding import read_tokens
from oada_jax.document import Entity
from oada_jax.errors import OadaError
from oada_jax.models.encoder import Encoder
from oada_jax.models.packing import Packing
from oada_jax.models.params import Params
from oada_jax.models.places import placed
from oada_jax.models.slots import Fillings, SlotFiller, new_slot_head
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, Order, rearrange
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.scheme import Scheme
from oada_jax.settings import PredictSettings, Settings
from oada_jax.training.slots import EMPTY, SlotCriterion, SlotExample


class SlotScheme(Scheme):
    name, backbone, network, has_orders = "slots", Encoder, SlotFiller, True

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
        sources = [self.source(*job) for job in jobs]
        for job, (filled, *columns) in read_tokens(model, weights, sources, _likeliest):
            edges = jobs[job][0].word_edges
            prompts = np.flatnonzero(filled[: len(edges)] + settings.end_penalty > 0)
            rows = zip(*(column[prompts].tolist() for column in columns), strict=True)
            found = (
                Entity(edges[first], edges[last + 1], self.labels[label], score)
                for score, first, last, label in sorted(rows, reverse=True)
            )
            yield job, list(dict.fromkeys(found))


def _spread(wanted: Sequence[int], count: int) -> list[int]:
    """Distinct prompts out of `count`, in order, each as near as can be to the wanted one."""
    prompts = [-1]
    for done, prompt in enumerate(wanted):
        prompts.append(min(max(prompt, prompts[-1] + 1), count - len(wanted) + done))
    return prompts[1:]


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
        log_prob = sum(choices.max(axis=1) for choices in (fillings.first, lasts, types))
        score = jax.nn.sigmoid(fillings.filled) * jnp.exp(jnp.minimum(log_prob, 0))
        return fillings.filled, score, first, last, types.argmax(axis=1)

    most = tokens.shape[1] // 2  # A word takes a mask and at least one token.
    columns = jax.vmap(choose)(network.fillings(packing.unpack(hidden), tokens, most))
    widen = partial(jnp.pad, pad_width=((0, 0), (0, tokens.shape[1] - most)))
    return tuple(packing.pack(widen(column)) for column in columns)
