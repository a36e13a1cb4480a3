"""What the `spans` and `slots` schemes share: an encoder's candidates, which may be retyped."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float

from oada_jax.data.sampling import shuffled
from oada_jax.decoding.encoding import Head, read_tokens
from oada_jax.decoding.spans import Candidate
from oada_jax.document import Entity
from oada_jax.models.adapters import switched_off
from oada_jax.models.encoder import Encoder
from oada_jax.models.params import Params
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes import retyping
from oada_jax.schemes.scheme import Scheme
from oada_jax.settings import ModelSettings

PASSAGES_AT_A_TIME = 1024  # Enough for their questions to fill batches too.
_MOST_EXAMPLES = 100  # Of each label, for the retyper.
_SURE_MARGIN = 5.0  # Past it, a second opinion hardly ever changes the label.


class CandidateScheme(Scheme):
    backbone = Encoder
    head: ClassVar[Head]

    @staticmethod
    def masked_words(settings: ModelSettings) -> bool | None:
        return None if settings.retyping else False

    def fit_retyper(self, model: Encoder, weights: Params, passages: Sequence[Sentence]) -> Params:
        mentions = defaultdict(list)
        for passage in (passages[at] for at in shuffled(len(passages), "retyping")):
            for entity in passage.entities:
                mentions[entity.label].append((passage, entity))
        chosen = [pair for own in mentions.values() for pair in own[:_MOST_EXAMPLES]]
        labels = np.array([self.labels.index(entity.label) for _, entity in chosen])
        names = [self.subwords.encode(f" {name}") for name in self.names.values()]
        vocabulary = jax.device_get(weights["vocabulary"])
        retyper = {
            question: retyping.fit_retyper(states, labels, names, vocabulary)
            for question, states in self._ask(model, weights, retyping.QUESTIONS, chosen).items()
        }
        return {"retyper": retyper}

    def _read(
        self, model: Encoder, weights: Params, sources: Sequence[Sequence[int]]
    ) -> Iterator[tuple[int, list[np.ndarray]]]:
        return read_tokens(model, weights, sources, _WithWords(type(self).head))

    def _retype(
        self,
        model: Encoder,
        weights: Params,
        retyper: Params,
        passages: Sequence[Sentence],
        found: Sequence[list[Candidate]],
    ) -> None:
        """Adds any retyper's opinion to the doubtful among each passage's candidates, in place."""
        doubtful = [
            (passage, own, at)
            for passage, own in zip(passages, found, strict=True)
            for at, one in enumerate(own)
            if retyper and one.margin < _SURE_MARGIN
        ]
        if not doubtful:
            return
        mentions = [(passage, self._entity(passage, own[at])) for passage, own, at in doubtful]
        fitted = jax.device_get(retyper["retyper"])
        answers = self._ask(model, weights, fitted, mentions).items()
        opinions = np.sum([retyping.opinions(fitted[name], own) for name, own in answers], axis=0)
        for (_, own, at), opinion in zip(doubtful, opinions, strict=True):
            own[at] = replace(own[at], logits=own[at].logits + opinion)

    def _ask(
        self,
        model: Encoder,
        weights: Params,
        names: Collection[str],
        mentions: Sequence[tuple[Sentence, Entity]],
    ) -> dict[str, retyping.States]:
        """The backbone's states at the mask of each named question."""
        questions = [
            retyping.question(name, *mention, self.subwords, self.architecture)
            for name in names
            for mention in mentions
        ]
        sources = [source for source, _ in questions]
        states = np.zeros((len(questions), self.architecture.width), np.float32)
        for at, (*_, words) in self._read(model, switched_off(weights), sources):
            states[at] = words[questions[at][1]]
        return dict(zip(names, np.split(states, len(names)), strict=True))

    def _entity(self, passage: Sentence, one: Candidate) -> Entity:
        edges = passage.word_edges
        return Entity(edges[one.start], edges[one.end], self.labels[one.label], one.score)


@dataclass(frozen=True)
class _WithWords:
    """Adds the masked-word head's states, so that tagging and retyping share their compilations."""

    head: Head

    def __call__(
        self, network: Encoder, hidden: Float[Array, "tokens width"], *batch: object
    ) -> tuple[Array, ...]:
        words = [network.words(hidden)] if "words" in network.variables["params"] else []
        return *self.head(network, hidden, *batch), *words  # type: ignore[arg-type]
