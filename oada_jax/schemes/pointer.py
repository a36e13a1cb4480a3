"""The `pointer` scheme, after BART-NER: the decoder points at an entity, then names its type.

    source   person place: From Leeds to New York and back to Leeds
    target   →5 (place) →7 →8 (place) →12 (place)

This is that paper's "BPE" representation. Every token of the passage is a symbol of its own, so a
repeated mention needs no mark.
"""

from oada_jax.decoding.loop import Prompt
from oada_jax.models.params import Params
from oada_jax.models.places import placed
from oada_jax.models.pointer import Pointer, new_pointer_head
from oada_jax.preprocessing.orders import Order
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.text import TextScheme


class PointerScheme(TextScheme):
    name, network = "pointer", Pointer
    label_wording = " ({})"

    def new_head(self, seed: int) -> Params:
        return new_pointer_head(self.architecture.width)

    def prompt(self, passage: Sentence, order: Order) -> Prompt:
        shape, prefix, own = self.architecture, self.prefix(order), self.own_tokens
        pointers = [placed(t, at, shape) for at, t in enumerate(passage.tokens, len(prefix))]
        return Prompt(
            source=[*prefix, *passage.tokens, shape.end_token],
            vocabulary=[*own, *pointers],
            symbols=list(range(len(own), len(own) + len(pointers))),
            word_edges=passage.word_edges,
        )
