"""The `tags` scheme: an encoder gives each word's first token a BIO tag.

Tag 0 is O. Label n has the tags 2n + 1, which begins an entity, and 2n + 2.
"""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax.data.tokens import spans_of_tags
from oada_jax.decoding.encoding import read_tokens
from oada_jax.document import Entity
from oada_jax.errors import OadaError
from oada_jax.models.architecture import Architecture
from oada_jax.models.encoder import Encoder, new_tag_head
from oada_jax.models.params import Params
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.orders import Order
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.scheme import Scheme, Task
from oada_jax.settings import PredictSettings, Settings
from oada_jax.training.tokens import TokenCriterion, TokenExample, tag_logits


class TagScheme(Scheme):
    name, backbone, network, has_orders = "tags", Encoder, Encoder, False

    def __init__(self, task: Task, subwords: Subwords, architecture: Architecture) -> None:
        if task.nested:
            raise OadaError(
                "Some entities overlap, and the tags scheme gives each word only one tag. "
                "Choose the spans scheme, or a BART or T5 backbone."
            )
        super().__init__(task, subwords, architecture)
        self.tags = tag_names(self.labels)
        self._numbered = tag_names([str(number) for number in range(len(self.labels))])
        self._skipped = len(architecture.opening_tokens)

    def new_head(self, seed: int) -> Params:
        return new_tag_head(self.architecture.width, len(self.tags), seed)

    def criterion(self, model: Encoder, settings: Settings) -> TokenCriterion:
        return TokenCriterion(model, tag_logits)

    def example(self, passage: Sentence, order: Order) -> TokenExample:
        tags = dict.fromkeys(passage.word_edges[:-1], 0)
        for entity in passage.entities:
            begin = 2 * self.labels.index(entity.label) + 1
            inside = (at for at in range(entity.start, entity.end) if at in tags)
            tags |= {at: begin + (at > entity.start) for at in inside}
        source, skipped = self.architecture.framed(passage.tokens), self._skipped
        return TokenExample(source, list(tags.values()), [skipped + at for at in tags])

    def find(
        self,
        model: Encoder,
        weights: Params,
        jobs: Sequence[tuple[Sentence, Order]],
        settings: PredictSettings,
    ) -> Iterator[tuple[int, list[Entity]]]:
        sources = [self.architecture.framed(passage.tokens) for passage, _ in jobs]
        for job, (tags, scores) in read_tokens(model, weights, sources, _best_tags):
            yield job, self.entities(jobs[job][0], tags, scores)

    def entities(self, passage: Sentence, tags: np.ndarray, scores: np.ndarray) -> list[Entity]:
        """From each source token's tag and score. An entity gets its words' lowest score."""
        edges = passage.word_edges
        firsts = [self._skipped + edge for edge in edges[:-1]]
        own, spans = (
            scores[firsts].tolist(),
            spans_of_tags([self._numbered[t] for t in tags[firsts]]),
        )
        return [
            Entity(edges[start], edges[end], self.labels[int(number)], min(own[start:end]))
            for start, end, number in spans
        ]


def tag_names(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BI")]


def _best_tags(
    network: Encoder, hidden: Float[Array, "tokens width"], *_: object
) -> tuple[Int[Array, "tokens"], Float[Array, "tokens"]]:
    """Each token's likeliest tag, and its probability of having that tag's label."""
    probabilities = jax.nn.softmax(network.tag_logits(hidden))
    tags = probabilities.argmax(axis=1)
    same_label = (jnp.arange(probabilities.shape[1]) + 1) // 2 == (tags[:, None] + 1) // 2
    return tags, jnp.minimum(probabilities.sum(axis=1, where=same_label), 1)
