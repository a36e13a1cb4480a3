"""The `spans` scheme: an encoder's tags, made to learn from few examples and to nest.

A word's tag names only its label, so that every word of an entity teaches the same thing. Nested
entities get a layer of tags for each depth. docs/recipes.md has the method.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from oada_jax.decoding.spans import Candidate, candidates, joined
from oada_jax.document import Entity, in_layers
from oada_jax.models.attention import mask_bias
from oada_jax.models.dropout import Dropout
from oada_jax.models.encoder import Encoder, new_tag_head
from oada_jax.models.params import Params, split
from oada_jax.preprocessing.orders import Order
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.candidates import PASSAGES_AT_A_TIME, CandidateScheme
from oada_jax.settings import STEP_GROWTH, PredictSettings, Settings
from oada_jax.training import tokens
from oada_jax.training.tokens import TokenBatch, TokenCriterion, TokenExample, TokenShape

# Of the words that a new head puts in entities: in the outer layer, and in an inner one.
_MOST_SHARE, _MOST_INNER_SHARE = 0.9, 0.07
_UNUSED_LOGIT = -10.0
# For up to 100 passages, the most steps times a passage's mean tokens. It keeps a recipe's budget.
_MOST_WORK = 8_000
_ENOUGH_STEPS = 120  # For the head to learn, however long the passages.


def _tag_logits(network: Encoder, hidden: Float[Array, "tokens width"], *_: object) -> tuple[Array]:
    return (network.tag_logits(hidden),)


class SpanScheme(CandidateScheme):
    name, network, head, has_orders = "spans", Encoder, _tag_logits, False
    averages_logits = True

    @property
    def tag_count(self) -> int:
        """In one layer."""
        return 1 + 2 * len(self.labels)

    def most_steps(self, passages: Sequence[Sentence]) -> float:
        """Fewer for long passages, which teach more at a step and cost more."""
        work = _MOST_WORK * max(1, len(passages) / 100) ** STEP_GROWTH
        return max(_ENOUGH_STEPS, work / fmean(len(passage.tokens) for passage in passages))

    def new_head(self, seed: int) -> Params:
        """Each layer starts out as often outside as it should be, and without its unused tags.

        Otherwise the backbone learns that first, by giving every word one state, and stays so.
        """
        head = new_tag_head(self.architecture.width, self.task.layers * self.tag_count, seed)
        unused = [
            2 * n + 1 for n, label in enumerate(self.labels) if label not in self.task.touching
        ]
        biases = head["tags"]["bias"].reshape(self.task.layers, self.tag_count)
        biases[:, unused] = _UNUSED_LOGIT
        for depth, coverage in enumerate(self.task.coverage):
            share = min(coverage, _MOST_INNER_SHARE if depth else _MOST_SHARE)
            biases[depth, 0] = np.log((self.tag_count - 1 - len(unused)) * (1 - share) / share)
        return head

    def criterion(self, model: Encoder, settings: Settings) -> TokenCriterion:
        return TokenCriterion(model, _LayerLogits(self.tag_count))

    def example(self, passage: Sentence, order: Order) -> TokenExample:
        words, target = passage.word_edges[:-1], list[int]()
        layers = in_layers(passage.entities)
        for depth in range(self.task.layers):
            tags, ends = dict.fromkeys(words, 0), set()
            for entity in layers[depth] if depth < len(layers) else ():
                inside = 2 * self.labels.index(entity.label) + 2
                tags |= {at: inside for at in range(entity.start, entity.end) if at in tags}
                if entity.label in self.task.touching and (entity.start, entity.label) in ends:
                    tags[entity.start] = inside - 1
                ends.add((entity.end, entity.label))
            target += [depth * self.tag_count + tag for tag in tags.values()]
        source = self.architecture.framed(passage.tokens)
        return TokenExample(source, target, self._places(passage) * self.task.layers)

    def find(
        self,
        model: Encoder,
        weights: Params,
        jobs: Sequence[tuple[Sentence, Order]],
        settings: PredictSettings,
    ) -> Iterator[tuple[int, list[Entity]]]:
        return self.find_together(model, lambda: [weights], jobs)

    def find_together(
        self,
        model: Encoder,
        members: Callable[[], Iterable[Params]],
        jobs: Sequence[tuple[Sentence, Order]],
    ) -> Iterator[tuple[int, list[Entity]]]:
        for first in range(0, len(jobs), PASSAGES_AT_A_TIME):
            passages = [passage for passage, _ in jobs[first : first + PASSAGES_AT_A_TIME]]
            yield from enumerate(self._entities(model, members(), passages), first)

    def _entities(
        self, model: Encoder, members: Iterable[Params], passages: Sequence[Sentence]
    ) -> Iterator[list[Entity]]:
        sources = [self.architecture.framed(passage.tokens) for passage in passages]
        logits: list[list[np.ndarray]] = [[] for _ in passages]
        for member in members:
            retyper, weights = split(member, "^retyper")
            for job, (every, *_) in self._read(model, weights, sources):
                logits[job].append(every[self._places(passages[job])])

        depth = self.task.layers
        touching = [self.labels.index(label) for label in self.task.touching]
        layers = [x for own in logits for x in np.split(np.mean(own, axis=0), depth, axis=1)]
        found = candidates(layers, touching)
        owners = [passage for passage in passages for _ in range(depth)]
        self._retype(model, weights, retyper, owners, found)
        for job, passage in enumerate(passages):
            own = found[job * depth : (job + 1) * depth]
            own = [joined(layer, touching, Candidate.through) for layer in own]
            yield list(dict.fromkeys(self._entity(passage, one) for layer in own for one in layer))

    def _places(self, passage: Sentence) -> list[int]:
        """Of each word's first token in the source."""
        return [len(self.architecture.opening_tokens) + at for at in passage.word_edges[:-1]]


@dataclass(frozen=True)
class _LayerLogits:
    """A target competes only with the tags of its own layer."""

    tag_count: int

    def __call__(
        self, network: Encoder, batch: TokenBatch, shape: TokenShape, dropout: Dropout
    ) -> tokens.Logits:
        logits = tokens.tag_logits(network, batch, shape, dropout)
        layers = shape.target_packing(batch).pack(batch.target) // self.tag_count
        return logits + mask_bias(jnp.arange(logits.shape[1]) // self.tag_count == layers[:, None])
