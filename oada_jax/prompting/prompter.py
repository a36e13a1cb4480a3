"""The Python API of in-context learning: labelled documents in, a tagger out, with no training."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

from oada_jax.decoding.voting import at_least, majority, without_overlaps
from oada_jax.document import Document, untagged
from oada_jax.errors import OadaError, OadaWarning
from oada_jax.preprocessing.generation import load_generator
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, decoding_orders, type_orders
from oada_jax.prompting.answers import Answer, PromptedModel, Question
from oada_jax.prompting.endpoint import EndpointModel
from oada_jax.prompting.excerpts import WHOLE_WORDS, Excerpt
from oada_jax.prompting.local import LocalModel
from oada_jax.prompting.template import Template
from oada_jax.recipes.task import make_task
from oada_jax.schemes.passages import (
    SHORTEST_WINDOW,
    WINDOW_TOKENS,
    Passage,
    gather,
    split_passages,
)
from oada_jax.settings import IclSettings, ModelSettings, OadaSettings, PredictSettings, Settings

BACKBONE, END_PENALTY = "google/flan-t5-base", 0.0
# Fields of a prediction: why it lacks an answer, and how many statements were dropped from it.
UNANSWERED, UNGROUNDED = "unanswered", "ungrounded"


class Prompter:
    def __init__(
        self,
        documents: Sequence[Document],
        settings: Settings,
        *,
        pretokenized: bool = False,
        cache: Path | None = None,
    ) -> None:
        task = make_task(documents, settings)
        self.documents, self.labels, self._nested = documents, tuple(task.names), task.nested
        self._orders = decoding_orders(self.labels, settings.predict)
        self._threshold = settings.predict.threshold
        name, is_remote = settings.model.backbone, bool(settings.icl.endpoint)
        backbone = None if is_remote else load_generator(name, settings.model.dtype)
        self._subwords = backbone.subwords if backbone else WHOLE_WORDS

        shown = [(d, p) for d in documents for p in self._split(d, pretokenized, WINDOW_TOKENS)]
        # On more text than it was shown, a model stops too early.
        self._window = max(SHORTEST_WINDOW, *(len(passage.tokens) for _, passage in shown))
        template = _template(task.names, [Excerpt.of(*pair) for pair in shown], settings)
        self._model: PromptedModel = (
            LocalModel(backbone, task, template, settings.predict.end_penalty)
            if backbone
            else EndpointModel(name, settings.icl, template, nested=task.nested, folder=cache)
        )

    @staticmethod
    def of(
        documents: Iterable[Document],
        *,
        labels: Mapping[str, str] | None = None,
        backbone: str = "",
        cache: str | Path | None = None,
        votes: int = 1,
        **options: Any,
    ) -> "Prompter":
        """Shows a model the documents. `labels` gives plain words, such as {"PER": "person"}.

        `options` are the `icl` settings. With an `endpoint`, `backbone` is the server's name for
        its model, and `cache` is a folder for its replies. Without one, no text leaves the machine.
        """
        documents, icl = list(documents), IclSettings(**options)
        if not all(isinstance(document, Document) for document in documents):
            raise TypeError("Prompter.of takes Documents, such as those from oada_jax.read(path).")
        if icl.endpoint and not backbone:
            raise OadaError("With an endpoint, give the server's name for its model as backbone.")
        settings = Settings(
            model=ModelSettings(backbone=str(backbone or BACKBONE), label_names=dict(labels or {})),
            oada=OadaSettings(augmentation=icl.orders > 1 or votes > 1),
            predict=PredictSettings(votes=votes, end_penalty=END_PENALTY),
            icl=icl,
        )
        return Prompter(documents, settings, cache=Path(cache).expanduser() if cache else None)

    def prompt(self, text: str) -> str:
        """What the model would read for the text's first window."""
        document = Document(text)
        questions = self._questions(document, self._split(document, False, self._window))
        return self._model.prompt(questions[0]) if questions else ""

    @overload
    def predict(self, texts: str | Document, **options: Any) -> Document: ...

    @overload
    def predict(self, texts: Iterable[str | Document], **options: Any) -> list[Document]: ...

    def predict(
        self, texts: str | Document | Iterable[str | Document], **options: Any
    ) -> Document | list[Document]:
        """As `Tagger.predict`, with its `threshold`, `pretokenized` and `progress`.

        A reply that is empty, cut off or unreadable is an error. With `strict=False` it is a
        warning, and its document gets the field `unanswered`.
        """
        if isinstance(texts, str | Document):
            return self._predict([texts], **options)[0]
        return self._predict(list(texts), **options)

    def _predict(
        self,
        texts: Sequence[str | Document],
        *,
        threshold: float | None = None,
        pretokenized: bool = False,
        progress: Callable[[float], object] = lambda documents: None,
        strict: bool = True,
    ) -> list[Document]:
        documents = list(map(untagged, texts))
        size = WINDOW_TOKENS if pretokenized else self._window
        passages = [self._split(document, pretokenized, size) for document in documents]
        questions = [
            q for own in zip(documents, passages, strict=True) for q in self._questions(*own)
        ]
        found = [Answer()] * len(questions)
        for index, answer in self._model.answer(questions):
            found[index] = answer
            progress(len(documents) / len(questions))
        _report(found, strict)
        answers = iter(found)
        tagged = (
            self._tagged(document, own, [[next(answers) for _ in own] for _ in self._orders])
            for document, own in zip(documents, passages, strict=True)
        )
        return [at_least(self._threshold if threshold is None else threshold, d) for d in tagged]

    def _split(self, document: Document, pretokenized: bool, size: int) -> list[Passage]:
        return split_passages(document, self._subwords, pretokenized=pretokenized, size=size)

    def _questions(self, document: Document, passages: Sequence[Passage]) -> list[Question]:
        return [Question(p, Excerpt.of(document, p), o) for o in self._orders for p in passages]

    def _tagged(
        self, document: Document, passages: Sequence[Passage], by_order: Sequence[Sequence[Answer]]
    ) -> Document:
        entities = majority([gather(passages, [a.entities for a in own]) for own in by_order])
        entities = entities if self._nested else without_overlaps(entities)
        answers = [answer for own in by_order for answer in own]
        notes = {
            UNANSWERED: ", ".join(sorted({answer.fault for answer in answers if answer.fault})),
            UNGROUNDED: sum(answer.ungrounded for answer in answers),
        }
        fields = {**document.fields, **{key: note for key, note in notes.items() if note}}
        return Document(document.text, tuple(entities), fields)


def _template(names: Mapping[str, str], shown: Sequence[Excerpt], settings: Settings) -> Template:
    count = settings.icl.orders if settings.oada.augmentation else 1
    orders = [LEFT_TO_RIGHT, *type_orders(tuple(names), settings.seed, count - 1)]
    return Template(names, shown, orders, settings.oada.augmentation and settings.oada.instructions)


def _report(answers: Sequence[Answer], strict: bool) -> None:
    if faults := Counter(answer.fault for answer in answers if answer.fault):
        kinds = ", ".join(f"{count} {fault}" for fault, count in faults.items())
        message = f"{faults.total()} of {len(answers)} replies gave no answer ({kinds})."
        if strict:
            raise OadaError(f"{message} Ask again, or pass strict=False to keep the others.")
        warnings.warn(f"{message} See the field {UNANSWERED!r}.", OadaWarning, stacklevel=4)
    if dropped := sum(answer.ungrounded for answer in answers):
        message = f"Left out {dropped} statements that named no span of their text, or no label."
        warnings.warn(message, OadaWarning, stacklevel=4)
