"""K-shot sampling, and fixed samples for held-out sets."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from oada_jax.document import Document
from oada_jax.errors import OadaError


def shuffled(count: int, seed: object) -> list[int]:
    """A permutation that no release of Python or NumPy can change, since results rest on it."""
    return sorted(range(count), key=lambda i: hashlib.sha256(f"{seed}/{i}".encode()).digest())


def sample_shots(documents: Sequence[Document], k: int, seed: int) -> list[Document]:
    """The greedy sampler of Yang and Katiyar (2020).

    From the rarest label to the commonest, it adds random sentences that have the label until the
    sample holds K mentions of it. A label with fewer than K mentions gets them all.
    """
    totals = Counter(entity.label for document in documents for entity in document.entities)
    counts: Counter[str] = Counter()
    chosen: dict[int, Document] = {}
    for label in sorted(totals, key=lambda label: (totals[label], label)):
        for index in shuffled(len(documents), f"{seed}/{label}"):
            if counts[label] >= k:
                break
            labels = [entity.label for entity in documents[index].entities]
            if label in labels and index not in chosen:
                chosen[index] = documents[index]
                counts.update(labels)
    return list(chosen.values())


def sample_utterances(documents: Sequence[Document], k: int, seed: int) -> list[Document]:
    """The paraphrase paper's sample: for each label, K further utterances that have it."""
    totals = Counter(entity.label for document in documents for entity in document.entities)
    chosen: dict[str, Document] = {}
    for label in sorted(totals, key=lambda label: (totals[label], label)):
        wanted = len(chosen) + k
        for document in (documents[at] for at in shuffled(len(documents), f"{seed}/{label}")):
            if len(chosen) < wanted and any(entity.label == label for entity in document.entities):
                chosen.setdefault(document.text, document)
    return list(chosen.values())


def hold_out(documents: Sequence[Document], size: int) -> tuple[list[Document], list[Document]]:
    """The rest, and a fixed random sample of `size`, each in the documents' order."""
    held = set(shuffled(len(documents), "held out")[:size])
    rest = [document for index, document in enumerate(documents) if index not in held]
    return rest, [documents[index] for index in sorted(held)]


def split_folds(documents: Sequence[Document], count: int) -> list[list[Document]]:
    """Even parts. Documents with the same `doc_id`, or else the same text, stay together."""
    groups = defaultdict(list)
    for document in documents:
        text = " ".join(document.text.casefold().split())
        groups[str(document.fields.get("doc_id", text))].append(document)
    if len(groups) < count:
        raise OadaError(
            f"{count} folds need {count} distinct documents, and there are {len(groups)}."
        )
    members, folds = list(groups.values()), [list[Document]() for _ in range(count)]
    for index in shuffled(len(members), "folds"):
        min(folds, key=len).extend(members[index])
    return folds
