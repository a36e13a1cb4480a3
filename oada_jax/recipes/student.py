"""Self-training: a tagger labels unlabelled text, and a smaller one learns from all of it."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from oada_jax.cluster import from_leader
from oada_jax.data.sampling import shuffled
from oada_jax.data.words import split_words
from oada_jax.document import Document, Entity, untagged
from oada_jax.errors import OadaWarning
from oada_jax.preprocessing.editing import sentences
from oada_jax.progress import TextBar
from oada_jax.recipes import single
from oada_jax.recipes.kept import made_once
from oada_jax.recipes.presets import default_backbone, student_settings
from oada_jax.recipes.task import touching_labels
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger
from oada_jax.training.loop import TrainReport

FEWEST_WORDS = 10_000
_SURE = 0.6
_LABELLED_SHARE = 0.05  # The labelled documents are repeated up to this share of its lessons.
# Scores allow for the inflated logits of a model that learned few sentences. A student's are lower.
_LOGIT_SCALE = 1.2


def fit(
    labelled: Sequence[Document],
    unlabelled: Iterable[str | Document] | None,
    settings: Settings,
    *,
    pretokenized: bool = False,
    workdir: Path | None = None,
    assess: Callable[[Tagger], Mapping[str, float]] = lambda teacher: {},
) -> tuple[Tagger, TrainReport]:
    """The student or, without text to teach it on, the teacher. The report is the teacher's.

    What `assess` says of the teacher goes into its student's history.
    """
    words = settings.student.words
    sample = [] if unlabelled is None else sample_unlabelled(unlabelled, labelled, words)
    teacher, report = single.fit(labelled, settings, pretokenized=pretokenized, workdir=workdir)
    if not sample:
        return teacher, report
    if workdir:
        (workdir := workdir / "student").mkdir(exist_ok=True)
    student = _distil(teacher, labelled, sample, settings, pretokenized, workdir)
    counts = {key: teacher.history[key] for key in ("documents", "entities")}
    student.history = {**student.history, **counts, "unlabelled": len(sample), **assess(teacher)}
    return student, report


def sample_unlabelled(
    texts: Iterable[str | Document], known: Iterable[Document], words: int
) -> list[Document]:
    """Distinct sentences that are not `known`, up to so many words. Too few are none."""
    distinct = dict.fromkeys(untagged(text).text for text in texts)
    seen = {document.text for document in known}
    wholes = [text for text in distinct if text not in seen and text.strip()]
    chosen, total = dict[Document, None](), 0
    for at in shuffled(len(wholes), "unlabelled"):
        for sentence in sentences(Document(wholes[at])):
            if total >= words:
                return list(chosen)
            total += len(split_words(sentence)) * (sentence not in chosen)
            chosen[sentence] = None
    if total >= min(words, FEWEST_WORDS):
        return list(chosen)
    warnings.warn(
        f"The unlabelled text has {total:,} words, and a student needs {FEWEST_WORDS:,} to match "
        "its teacher. The text is not used.",
        OadaWarning,
        stacklevel=3,
    )
    return []


def agreed(documents: Sequence[Document]) -> list[Document]:
    """Each doubtful entity takes the label that its mention scores most for, in all the text."""
    totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for document in documents:
        for entity in document.entities:
            totals[document.mention(entity)][entity.label] += entity.score or 0

    def relabelled(entity: Entity, document: Document) -> Entity:
        own = totals[document.mention(entity)]
        is_sure = (entity.score or 0) >= _SURE
        return entity if is_sure else replace(entity, label=max(own, key=own.__getitem__))

    def mended(document: Document) -> Document:
        changed = document.with_entities(relabelled(e, document) for e in document.entities)
        # One such lesson would let the student split any name of that label.
        return changed if touching_labels(changed) <= touching_labels(document) else document

    return list(map(mended, documents))


def _distil(
    teacher: Tagger,
    labelled: Sequence[Document],
    unlabelled: Sequence[Document],
    settings: Settings,
    pretokenized: bool,
    workdir: Path | None,
) -> Tagger:
    def label() -> list[Document]:
        with TextBar(len(unlabelled), "label") as bar:
            # With the doubtful entities too, whose labels agreement may mend.
            options = {"threshold": 0.0, "pretokenized": pretokenized, "progress": bar.update}
            return teacher.predict(unlabelled, **options)

    repeats = max(1, int(_LABELLED_SHARE * len(unlabelled) / len(labelled)))
    taught = made_once(workdir and workdir / "labelled.jsonl", lambda: agreed(from_leader(label)))
    lessons = [*labelled] * repeats + taught
    backbone = settings.model.backbone
    if teacher.scheme.architecture.decoder_layers:
        backbone = default_backbone([document.text for document in labelled])
    own = student_settings(settings, backbone).but({"model.label_names": teacher.scheme.task.names})
    student, _ = single.fit(lessons, own, pretokenized=pretokenized, workdir=workdir)
    head = {name: _LOGIT_SCALE * array for name, array in student.params["tags"].items()}
    student.params = student.params | {"tags": head}
    return student
