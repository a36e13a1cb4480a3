"""Whether text is English, and whether a backbone knows anything else."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from oada_jax.errors import OadaWarning

MULTILINGUAL = "FacebookAI/xlm-roberta-base"

_ENGLISH_BACKBONE = re.compile(
    r"(.*/)?((bart|(flan-)?t5|(distil)?roberta)-(small|base|large)|bert-(base|large)-(un)?cased)"
)
# Informal English is often taken for Nigerian Pidgin, and codes are "no linguistic content".
_NOT_FOREIGN = ("en", "pcm", "zxx")
_SAMPLES, _SAMPLE_CHARACTERS, _SAMPLE_TEXTS = 16, 400, 20


def foreign_language(texts: Sequence[str]) -> str:
    """The commonest other language's ISO code, if over a fifth of the text is not English.

    >>> foreign_language(["Il mio telefono è rotto"]), foreign_language(["pg movies by spielberg"])
    ('it', '')
    """
    step = max(_SAMPLE_TEXTS, len(texts) // _SAMPLES)
    samples = [
        " ".join(text[:_SAMPLE_CHARACTERS] for text in texts[first : first + _SAMPLE_TEXTS])
        for first in range(0, len(texts), step)
    ]
    guesses = (_identifier().classify(sample[: 4 * _SAMPLE_CHARACTERS]) for sample in samples)
    foreign = Counter(code for code, chance in guesses if chance > 0.5 and code not in _NOT_FOREIGN)
    return foreign.most_common(1)[0][0] if 5 * foreign.total() > len(samples) else ""


def warn_if_unsuited(backbone: str, texts: Sequence[str]) -> bool:
    language = _ENGLISH_BACKBONE.fullmatch(backbone) and foreign_language(texts)
    if language:
        warnings.warn(
            f"This text seems not to be English ({language}), and {backbone} knows only English. "
            f"For other languages, train with the backbone {MULTILINGUAL}.",
            OadaWarning,
            stacklevel=4,
        )
    return bool(language)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
