"""What is in a labelled file, and what looks wrong with it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from oada_jax.data.spans import is_ragged
from oada_jax.document import Document, Entity
from oada_jax.evaluation.terminal import printable

THIN = 5  # Mentions.
_SHOWN = 5  # Findings of each kind.

type Finding = tuple[str, str]  # Its kind, and the case.


def describe(documents: Sequence[Document]) -> str:
    mentions = Counter(entity.label for document in documents for entity in document.entities)
    holders = Counter(label for d in documents for label in {e.label for e in d.entities})
    width = max(map(len, ["label", *mentions]))
    lines = [
        f"{len(documents)} documents, {mentions.total()} entities, {len(mentions)} labels; "
        f"{sum(not document.entities for document in documents)} documents have no entity",
        "",
        f"{'label':{width}}  entities  documents",
        *(f"{label:{width}}  {n:8d}  {holders[label]:9d}" for label, n in mentions.most_common()),
    ]
    by_kind = defaultdict(list)
    for kind, case in findings(documents):
        by_kind[kind].append(case)
    for kind, cases in by_kind.items():
        lines += ["", f"{kind} ({len(cases)}):", *(f"  {case}" for case in cases[:_SHOWN])]
        lines += [f"  and {len(cases) - _SHOWN} more"] * (len(cases) > _SHOWN)
    return "\n".join(map(printable, lines if by_kind else [*lines, "", "Nothing looks wrong."]))


def findings(documents: Sequence[Document]) -> Iterator[Finding]:
    yield from _labels(documents)
    yield from _duplicates(documents)
    for number, document in enumerate(documents, start=1):
        for kind, entity in _spans(document):
            yield (
                kind,
                f"{_name(number, document)}: {entity.label} {document.mention(entity)!r:.60}",
            )


def _labels(documents: Sequence[Document]) -> Iterator[Finding]:
    counts = Counter(entity.label for document in documents for entity in document.entities)
    spellings, labels_of = defaultdict(list), defaultdict(set)
    for label, count in sorted(counts.items()):
        spellings["".join(filter(str.isalnum, label.casefold())) or label].append(label)
        if count < THIN:
            yield f"Thin labels, with fewer than {THIN} entities", f"{label}: {count}"
    for alike in spellings.values():
        if len(alike) > 1:
            yield "Labels that differ only in case or punctuation", ", ".join(alike)
    for document in documents:
        for entity in document.entities:
            labels_of[document.mention(entity)].add(entity.label)
    for mention, labels in labels_of.items():
        if len(labels) > 1:
            yield "Mentions with several labels", f"{mention!r:.60}: {', '.join(sorted(labels))}"


def _duplicates(documents: Sequence[Document]) -> Iterator[Finding]:
    first: dict[str, int] = {}
    for number, document in enumerate(documents, start=1):
        earlier = first.setdefault(document.text, number)
        if documents[earlier - 1].entities != document.entities:
            names = f"{_name(earlier, documents[earlier - 1])} and {_name(number, document)}"
            yield "Conflicting duplicates: one text, different entities", names


def _spans(document: Document) -> Iterator[tuple[str, Entity]]:
    open_ends: list[int] = []
    for entity in document.entities:
        if not any(map(str.isalnum, document.mention(entity))):
            yield "Suspicious spans with no letter or digit", entity
        elif is_ragged(document.text, entity):
            yield "Suspicious spans that cut a word or have whitespace at an edge", entity
        open_ends = [end for end in open_ends if end > entity.start]
        if any(end < entity.end for end in open_ends):
            yield "Suspicious spans that cross another", entity
        open_ends.append(entity.end)


def _name(number: int, document: Document) -> str:
    identity = document.fields.get("id")
    return f"document {number}" + ("" if identity is None else f" (id {identity!s:.40})")
