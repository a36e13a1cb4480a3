"""The `unilm` scheme: BERT or RoBERTa writes the `text` scheme's targets."""

from oada_jax.models.encoder import Encoder
from oada_jax.models.params import Params
from oada_jax.models.unilm import UniLM, new_segment
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import ModelSettings


class UniLMScheme(TextScheme):
    name, backbone, network = "unilm", Encoder, UniLM

    @staticmethod
    def masked_words(settings: ModelSettings) -> bool:
        return True

    @property
    def opening_tokens(self) -> tuple[int, ...]:
        return ()

    def new_head(self, seed: int) -> Params:
        return new_segment(self.architecture.width)
