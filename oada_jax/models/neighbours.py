"""The tokens that a backbone finds most alike."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from jaxtyping import Array, Float

from oada_jax.models.subwords import Subwords

_NEIGHBOURS = 10


def nearest_tokens(
    tokens: Iterable[int], embedding: Float[Array, "vocabulary width"], subwords: Subwords
) -> dict[int, list[int]]:
    """For each token of letters or of digits, the nearest by cosine among those of its shape."""
    wanted, table = set(tokens), np.asarray(embedding)
    centre = table.mean(axis=0)
    by_shape = defaultdict(list)
    for token, text in enumerate(subwords.pieces()[: len(table)]):
        word = text.removeprefix(" ")
        if word.isalpha() or word.isdigit():
            by_shape[word != text, word.isdigit(), word[0].isupper(), word.isupper()].append(token)

    neighbours = {}
    for alike in by_shape.values():
        vectors = table[alike] - centre
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        rows = [row for row, token in enumerate(alike) if token in wanted]
        for row, similarity in zip(rows, vectors[rows] @ vectors.T, strict=True):
            ranked = np.argsort(-similarity)[: _NEIGHBOURS + 1]
            neighbours[alike[row]] = [alike[other] for other in ranked if other != row]
    return neighbours
