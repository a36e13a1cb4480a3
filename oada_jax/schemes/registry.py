"""Schemes by name."""

from oada_jax.errors import OadaError
from oada_jax.models.network import Network
from oada_jax.schemes.scheme import Scheme
from oada_jax.schemes.tags import TagScheme
from oada_jax.schemes.text import TextScheme

SCHEMES: dict[str, type[Scheme]] = {"text": TextScheme, "tags": TagScheme}


def scheme_for(model: Network, name: str = "auto") -> type[Scheme]:
    """By default, the first that suits the backbone."""
    suitable = [key for key, scheme in SCHEMES.items() if isinstance(model, scheme.network)]
    if name not in ("auto", *suitable):
        raise OadaError(
            f"model.scheme is {name!r}, and this backbone works with: {', '.join(suitable)}."
        )
    return SCHEMES[suitable[0] if name == "auto" else name]
