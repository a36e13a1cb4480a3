"""The papers' closer looks at a tagger: by position, by ensemble size, and inside OADA-XE."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from statistics import fmean
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from oada_jax.decoding.voting import vote
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.evaluation.scores import score
from oada_jax.losses.oada_xe import oada_xe
from oada_jax.losses.orderings import list_orderings
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.preprocessing.orders import rearrange
from oada_jax.schemes.text import TextScheme
from oada_jax.tagger import Tagger
from oada_jax.training.likelihoods import negative_log_likelihoods


def recall_by_position(
    gold: Sequence[Document], predicted: Sequence[Document], last: int = 5
) -> dict[int, float]:
    """In percent, of each document's n-th entity from the left. `last` takes in all later ones."""
    recalled = defaultdict(list)
    for truth, guess in zip(gold, predicted, strict=True):
        for position, entity in enumerate(truth.entities, start=1):
            recalled[min(position, last)].append(entity in guess.entities)
    return {position: 100 * fmean(own) for position, own in sorted(recalled.items())}


def f1_by_ensemble_size(
    gold: Sequence[Document], ballots: Sequence[Sequence[Document]], by: str = "span"
) -> dict[int, float]:
    """From `Tagger.ballots`. Each is the mean over every run of members, taken in a ring."""
    members = len(ballots[0])

    def f1(first: int, size: int) -> float:
        elected = [vote([*own, *own][first : first + size], by=by) for own in ballots]
        return score(gold, elected).micro.f1

    return {size: fmean(f1(at, size) for at in range(members)) for size in range(1, members + 1)}


class Assignment(NamedTuple):
    mentions: list[str]  # As the given target has them.
    shares: Float[np.ndarray, "slots entities"]


def soft_assignment(tagger: Tagger, document: Document, temperature: float = 1.0) -> Assignment:
    """Where OADA-XE puts the entities of a document's first window, under the labels' own order."""
    scheme = tagger.scheme
    if not isinstance(scheme, TextScheme) or tagger.members:
        raise OadaError("Only a single model that writes its entities has orderings.")
    passage = scheme.passages(document)[0]
    pair = scheme.example(passage, scheme.labels)
    orderings = list_orderings(pair.groups)
    pairs = [pair._replace(entities=[pair.entities[at] for at in own]) for own in orderings]
    scores = jnp.array(
        [negative_log_likelihoods(cast(Seq2Seq, tagger.model), tagger.params, pairs)]
    )
    valid = jnp.ones(scores.shape, bool)
    found = oada_xe(scores, jnp.array([orderings]), valid, temperature=temperature)
    entities = chain(*rearrange(passage.entities, scheme.labels))
    mentions = [document.mention(passage.to_characters(entity)) for entity in entities]
    return Assignment(mentions, np.asarray(found.assignment[0]))
