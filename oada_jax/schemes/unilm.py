"""The `unilm` scheme: BERT or RoBERTa writes "Leeds is a place.", and copies by pointing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from oada_jax.decoding.spans import joined
from oada_jax.document import Entity, in_layers
from oada_jax.models.encoder import Encoder
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.models.unilm import UniLM, new_segment
from oada_jax.preprocessing.orders import Order
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.pointer import PointerScheme
from oada_jax.schemes.text import LABEL_WORDING
from oada_jax.settings import ModelSettings, PredictSettings


class UniLMScheme(PointerScheme):
    name, backbone, network = "unilm", Encoder, UniLM
    label_wording = LABEL_WORDING

    @staticmethod
    def masked_words(settings: ModelSettings) -> bool:
        return True

    @property
    def opening_tokens(self) -> tuple[int, ...]:
        return ()

    def new_head(self, seed: int) -> Params:
        return super().new_head(seed) | new_segment(self.architecture.width)

    def find(
        self,
        model: Seq2Seq,
        weights: Params,
        jobs: Sequence[tuple[Sentence, Order]],
        settings: PredictSettings,
    ) -> Iterator[tuple[int, list[Entity]]]:
        """An encoder was never taught to copy on, and often writes a name word by word."""
        for job, entities in super().find(model, weights, jobs, settings):
            layers = (joined(own, self.task.touching, _through) for own in in_layers(entities))
            yield job, list(dict.fromkeys(entity for layer in layers for entity in layer))


def _through(first: Entity, second: Entity) -> Entity:
    return replace(first, end=second.end, score=min(first.score or 0, second.score or 0))
