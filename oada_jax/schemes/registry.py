"""Schemes by name."""

from dataclasses import replace

from oada_jax.errors import OadaError
from oada_jax.models.network import Network
from oada_jax.models.params import Params
from oada_jax.models.pretrained import Backbone, load_backbone
from oada_jax.schemes.pointer import PointerScheme
from oada_jax.schemes.scheme import Scheme
from oada_jax.schemes.slots import SlotScheme
from oada_jax.schemes.spans import SpanScheme
from oada_jax.schemes.tags import TagScheme
from oada_jax.schemes.text import TextScheme
from oada_jax.schemes.unilm import UniLMScheme
from oada_jax.settings import ModelSettings

SCHEMES: dict[str, type[Scheme]] = {
    scheme.name: scheme
    for scheme in (TextScheme, TagScheme, SpanScheme, PointerScheme, UniLMScheme, SlotScheme)
}


def load_for_scheme(settings: ModelSettings) -> tuple[type[Scheme], Backbone]:
    """The scheme, by default the first that suits the backbone, and the backbone in its network."""
    name = settings.scheme
    masked_words = SCHEMES.get(name, Scheme).masked_words(settings)
    model, params, subwords = load_backbone(
        settings.backbone, settings.dtype, masked_words=masked_words
    )
    suitable = [key for key, scheme in SCHEMES.items() if isinstance(model, scheme.backbone)]
    if name not in ("auto", *suitable):
        raise OadaError(
            f"The scheme is {name!r}, and this backbone works with: {', '.join(suitable)}."
        )
    kind = SCHEMES[suitable[0] if name == "auto" else name]
    if settings.layers:
        model, params = _lowest_layers(model, params, settings.layers)
    if not isinstance(model, kind.network):
        model = kind.network(model.architecture, model.dtype, model.int8)
    return kind, Backbone(model, params, subwords)


def _lowest_layers(model: Network, params: Params, count: int) -> tuple[Network, Params]:
    shape = model.architecture
    dropped = {f"block_{number}" for number in range(count, shape.encoder_layers)}
    encoder = {name: own for name, own in params["encoder"].items() if name not in dropped}
    shape = replace(shape, encoder_layers=shape.encoder_layers - len(dropped))
    return model.clone(architecture=shape), params | {"encoder": encoder}
