"""What a set of labelled documents asks of a tagger."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from oada_jax.document import Document, in_layers, labels_of
from oada_jax.errors import OadaError
from oada_jax.schemes.labels import label_names
from oada_jax.schemes.scheme import Task
from oada_jax.settings import Settings

MOST_LABELS = 250


def make_task(documents: Sequence[Document], settings: Settings) -> Task:
    labels = labels_of(documents)
    if not labels:
        raise OadaError("The training documents have no entities to learn from.")
    if len(labels) > MOST_LABELS:
        raise OadaError(
            f"The training documents have {len(labels)} labels, and the limit is {MOST_LABELS}. "
            f"Are these all meant as labels: {', '.join(labels[:5])}, ...?"
        )
    nested = any(document.has_overlaps for document in documents)
    if nested and settings.predict.voting == "word":
        raise OadaError("Some entities overlap, so predict.voting must be span.")
    covered = Counter[int]()
    for document in documents:
        for depth, layer in enumerate(in_layers(document.entities)):
            covered[depth] += sum(entity.end - entity.start for entity in layer)
    characters = sum(len(document.text) for document in documents)
    return Task(
        names=label_names(labels, settings.model.label_names),
        nested=nested,
        instructions=settings.oada.instructions,
        layers=len(covered),
        coverage=[covered[depth] / characters for depth in range(len(covered))],
        touching=sorted(set().union(*map(touching_labels, documents))),
    )


def touching_labels(document: Document) -> set[str]:
    """Those with two entities side by side."""
    return {
        left.label
        for layer in in_layers(document.entities)
        for left, right in pairwise(layer)
        if left.label == right.label and not document.text[left.end : right.start].strip()
    }
