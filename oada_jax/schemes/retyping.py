"""A second opinion on an entity's label, from the backbone as it was pretrained.

Fine-tuning on a few examples learns where entities are much sooner than what they are. So the
backbone also reads two questions with a mask where the mention's kind would stand. Its state at a
mask gives two opinions: a ridge regression from the labelled mentions' states, and the logits of
the labels' names. Each gets the weight that best predicts the labelled mentions, each held out in
turn.
"""

from collections.abc import Sequence
from itertools import product
from string import capwords

import numpy as np
from jaxtyping import Float, Int

from oada_jax.document import Entity
from oada_jax.models.architecture import Architecture
from oada_jax.models.params import Params
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.perturbations import Sentence

type States = Float[np.ndarray, "mentions width"]
type Logits = Float[np.ndarray, "mentions labels"]
type Tokens = tuple[int, ...]

# On each side of the mention. More context is slower, and distracts from the mention.
_IS_A_CONTEXT, _TITLE_CONTEXT = 12, 6
_RIDGE = 0.2
# The weights to try, as multiples of those that have a prior cost of one.
_RIDGE_WEIGHT, _NAME_WEIGHT = 10.0, 1.0
_MULTIPLES = list(product(np.arange(0, 2.5, 0.1), np.arange(0, 1, 0.05)))


def _is_a(before: Tokens, mention: Tokens, after: Tokens, subwords: Subwords) -> tuple[Tokens, ...]:
    """As in "a film by Ang Lee. Ang Lee is a <mask>."."""
    context, stop = before[-_IS_A_CONTEXT:] + mention + after[:_IS_A_CONTEXT], subwords.encode(".")
    if subwords.tokenizer.decode(context[-1:]).strip() not in (".", "?", "!"):
        context += stop
    return context + mention + subwords.encode(" is a"), stop


def _title(
    before: Tokens, mention: Tokens, after: Tokens, subwords: Subwords
) -> tuple[Tokens, ...]:
    """As in "a film by the <mask> Ang Lee"."""
    return before[-_TITLE_CONTEXT:] + subwords.encode(" the"), mention + after[:_TITLE_CONTEXT]


# Each gives the tokens before its mask, and those after it.
QUESTIONS = {"is_a": _is_a, "title": _title}


def question(
    name: str, passage: Sentence, entity: Entity, subwords: Subwords, shape: Architecture
) -> tuple[list[int], int]:
    """Its tokens, and the mask's place among them."""
    tokens = passage.tokens
    mention = tokens[entity.start : entity.end]
    if (text := subwords.tokenizer.decode(mention)).islower():  # Backbones know names by capitals.
        mention = subwords.encode(f" {capwords(text)}")
    left, right = QUESTIONS[name](tokens[: entity.start], mention, tokens[entity.end :], subwords)
    return shape.framed([*left, shape.mask_token, *right]), len(shape.opening_tokens) + len(left)


def fit_retyper(
    states: States,
    labels: Int[np.ndarray, "mentions"],
    names: Sequence[Sequence[int]],
    vocabulary: Params,
) -> Params:
    """For one question. `names` has the tokens of each label's name."""
    output = vocabulary["output" if "output" in vocabulary else "embedding"]
    name_vectors = np.stack([output[list(name)].mean(axis=0) for name in names])
    name_biases = np.stack([vocabulary["bias"][list(name)].mean() for name in names])
    named = states @ name_vectors.T + name_biases

    centre = states.mean(axis=0)
    ridge, held_out = ridge_regression(_directions(states, centre), np.eye(len(names))[labels])

    def cost(multiples: tuple[float, float]) -> float:
        logits = multiples[0] * _RIDGE_WEIGHT * held_out + multiples[1] * _NAME_WEIGHT * named
        right = logits[np.arange(len(labels)), labels]
        return np.sum(np.logaddexp.reduce(logits, axis=1) - right) + np.sum(np.square(multiples))

    ridge_weight, name_weight = np.multiply(
        min(_MULTIPLES, key=cost), [_RIDGE_WEIGHT, _NAME_WEIGHT]
    )
    retyper = {"centre": centre, "ridge": ridge_weight * ridge}
    retyper |= {"names": name_weight * name_vectors.T, "bias": name_weight * name_biases}
    return {name: array.astype(np.float32) for name, array in retyper.items()}


def opinions(retyper: Params, states: States) -> Logits:
    by_example = _directions(states, retyper["centre"]) @ retyper["ridge"]
    return by_example + states @ retyper["names"] + retyper["bias"]


def ridge_regression(
    x: States, targets: Logits
) -> tuple[Float[np.ndarray, "width labels"], Logits]:
    """Its matrix, and each row's prediction by the regression on all the others."""
    solved = np.linalg.solve(x.T @ x + _RIDGE * np.eye(x.shape[1]), x.T)
    matrix, leverage = solved @ targets, np.einsum("mw,wm->m", x, solved)[:, None]
    return matrix, (x @ matrix - leverage * targets) / (1 - leverage)


def _directions(states: States, centre: Float[np.ndarray, "width"]) -> States:
    offsets = states - centre
    return offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)
