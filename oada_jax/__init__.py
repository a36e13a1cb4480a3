"""Few-shot named-entity recognition with order-agnostic data augmentation."""

from typing import TYPE_CHECKING, Any

from oada_jax.data.reading import read
from oada_jax.decoding.voting import vote
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError, OadaWarning

if TYPE_CHECKING:
    from oada_jax.prompting.prompter import Prompter
    from oada_jax.tagger import Tagger

__all__ = ["Document", "Entity", "OadaError", "OadaWarning", "Prompter", "Tagger", "read", "vote"]


def __getattr__(name: str) -> Any:
    # These bring in JAX, which a program that only reads files should not wait for.
    if name == "Tagger":
        from oada_jax.tagger import Tagger

        return Tagger
    if name == "Prompter":
        from oada_jax.prompting.prompter import Prompter

        return Prompter
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
