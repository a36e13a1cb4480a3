"""Masked-entity generation, after MELM: a masked language model rewrites the entities' words.

It is first fine-tuned to restore them with their label's name on both sides, so that what it
proposes suits the label as well as the context.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from oada_jax import devices
from oada_jax.data.words import Span, split_words
from oada_jax.decoding.encoding import read_tokens
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.models.encoder import Encoder
from oada_jax.models.pretrained import Backbone, load_backbone
from oada_jax.preprocessing.augmenters import MOST_TUNING_STEPS, Job
from oada_jax.preprocessing.editing import with_words
from oada_jax.settings import Settings, TrainSettings
from oada_jax.training.tokens import TokenExample, word_logits
from oada_jax.training.tuning import fine_tune

_TRAINING_RATE, _GENERATION_RATE = 0.7, 0.5  # Of masking an entity's token.
_CHOICES, _CANDIDATES = 5, 32
_TRAINING = TrainSettings(epochs=20, learning_rate=5e-4)


class _Labelled(NamedTuple):
    """A sentence with its labels written in."""

    source: list[int]
    words: dict[Span, range]  # The entities' words that can be rewritten, and their tokens.


def regenerate_entities(originals: Sequence[Document], job: Job) -> Iterator[list[Document]]:
    backbone = load_backbone(job.settings.masked_model, job.dtype, masked_words=True)
    if not isinstance(backbone.model, Encoder):
        raise OadaError(f"{job.settings.masked_model} is no BERT or RoBERTa, which melm needs.")
    pieces, mask = backbone.subwords.pieces(), backbone.model.architecture.mask_token
    labelled = [_labelled(original, job, backbone, pieces) for original in originals]
    usable = [number for number, sentence in enumerate(labelled) if sentence.words]
    variants: list[list[Document]] = [[] for _ in originals]
    if not usable:
        return iter(variants)

    model, params, _ = fine_tune(
        backbone,
        word_logits,
        lambda index, random: _masked(labelled[usable[index]], mask, _TRAINING_RATE, random),
        len(usable),
        Settings(seed=job.seed, train=_TRAINING),
        most_steps=MOST_TUNING_STEPS,
    )[0]
    random = np.random.default_rng([job.seed, 9])
    owners = [number for number in usable for _ in range(job.wanted)]
    examples = [_masked(labelled[owner], mask, _GENERATION_RATE, random) for owner in owners]
    weights = devices.replicate(model.frozen(params, all_logits=True))
    proposed = dict(read_tokens(model, weights, [e.source for e in examples], _likeliest))

    for index, (owner, example) in enumerate(zip(owners, examples, strict=True)):
        spelt = [pieces[token] for token in labelled[owner].source]
        for place in example.places:
            others = [pieces[token] for token in proposed[index][0][place] if token < len(pieces)]
            alike = [piece for piece in others if _can_replace(piece, spelt[place])][:_CHOICES]
            spelt[place] = alike[random.integers(len(alike))] if alike else spelt[place]
        changed = {
            span: "".join(spelt[tokens.start : tokens.stop]).strip()
            for span, tokens in labelled[owner].words.items()
            if set(tokens) & set(example.places)
        }
        variants[owner].append(with_words(originals[owner], changed))
    return iter(variants)


def _labelled(document: Document, job: Job, backbone: Backbone, pieces: Sequence[str]) -> _Labelled:
    shape, encode = backbone.model.architecture, backbone.subwords.encode
    source, words = list(shape.opening_tokens), {}
    for start, end in split_words(document):
        word, over = (
            document.text[start:end],
            [e for e in document.entities if e.start <= start < e.end],
        )
        for entity in over:
            source += encode(f" ({job.names[entity.label]})") * (entity.start == start)
        tokens = encode(f" {word}")
        spelt = "".join(pieces[token] for token in tokens).strip()
        if over and word.isalnum() and spelt.casefold() == word.casefold():
            words[start, end] = range(len(source), len(source) + len(tokens))
        source += tokens
        for entity in reversed(over):
            source += encode(f" ({job.names[entity.label]})") * (entity.end == end)
    fits = len(source) < shape.absolute_positions
    return _Labelled([*source, shape.end_token], words if fits else {})


def _masked(
    sentence: _Labelled, mask: int, rate: float, random: np.random.Generator
) -> TokenExample:
    """At least one token is masked."""
    places = [place for tokens in sentence.words.values() for place in tokens]
    draws = random.random(len(places))
    places = [p for p, draw in zip(places, draws, strict=True) if draw <= max(rate, draws.min())]
    source = [mask if at in places else token for at, token in enumerate(sentence.source)]
    return TokenExample(source, [sentence.source[place] for place in places], places)


def _can_replace(piece: str, old: str) -> bool:
    """Another piece of a word, which starts a word only if the old one did."""
    return piece != old and piece.strip().isalnum() and piece[0].isspace() == old[0].isspace()


def _likeliest(
    network: Encoder, hidden: Float[Array, "tokens width"], *_: object
) -> tuple[Int[Array, "tokens candidates"]]:
    return (jax.lax.top_k(network.word_logits(hidden), _CANDIDATES)[1],)
