"""The Python API: a tagger that fits, predicts, saves and loads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

from oada_jax.decoding.loop import Decoder
from oada_jax.decoding.voting import majority, without_overlaps
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError
from oada_jax.export import write_hugging_face
from oada_jax.model_folder import SavedModel, find_model, read_model, write_model
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, Order, type_orders
from oada_jax.runtime import matmul_types
from oada_jax.schemes.passages import WINDOW_TOKENS, gather
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import ModelSettings, PredictSettings, Settings, TrainSettings


class Tagger:
    def __init__(
        self,
        model: Seq2Seq,
        params: Params,
        scheme: TextScheme,
        settings: PredictSettings,
        history: Mapping[str, Any] | None = None,
    ) -> None:
        """`history` is how it was trained: `backbone`, `documents`, `entities` and `losses`."""
        self.model, self.params, self.scheme, self.settings = model, params, scheme, settings
        self.history = history or {}
        self._decoder = Decoder(model, model.frozen(params), scheme.grammar())

    @staticmethod
    def fit(
        documents: Iterable[Document],
        *,
        labels: Mapping[str, str] | None = None,
        backbone: str = ModelSettings.backbone,
        steps: int | None = None,
        seed: int = 0,
    ) -> "Tagger":
        """Trains on labelled documents. `labels` gives plain words, such as {"PER": "person"}."""
        from oada_jax.recipes.single import (
            fit,
        )  # Recipes build taggers; loading needs none of them.

        documents = list(documents)
        if not all(isinstance(document, Document) for document in documents):
            raise TypeError("Tagger.fit takes Documents, such as those from oada_jax.read(path).")
        model = ModelSettings(backbone=str(backbone), label_names=dict(labels or {}))
        return fit(documents, Settings(seed=seed, model=model, train=TrainSettings(steps=steps)))[0]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.scheme.labels

    @overload
    def predict(self, texts: str | Document, **options: Any) -> Document: ...

    @overload
    def predict(self, texts: Iterable[str | Document], **options: Any) -> list[Document]: ...

    def predict(
        self, texts: str | Document | Iterable[str | Document], **options: Any
    ) -> Document | list[Document]:
        """A Document for a text, or a list for a list. A Document's own entities are ignored.

        Entities that score below `threshold` are left out. `pretokenized` is for a corpus's
        sentences: they are read whole, and entities start and end only at whitespace.
        `progress` is called with each further share of the documents that is done.
        `order`, `votes` and `end_penalty` override the `predict` settings it was trained with.
        """
        if isinstance(texts, str | Document):
            return self._predict([_untagged(texts)], **options)[0]
        return self._predict(list(map(_untagged, texts)), **options)

    def _predict(
        self,
        documents: Sequence[Document],
        *,
        threshold: float = 0.0,
        pretokenized: bool = False,
        progress: Callable[[float], object] = lambda documents: None,
        **options: Any,
    ) -> list[Document]:
        settings = replace(self.settings, **options)
        orders = decoding_orders(self.labels, settings)
        size = WINDOW_TOKENS if pretokenized else self.scheme.task.window
        passages = [
            self.scheme.passages(d, pretokenized=pretokenized, size=size) for d in documents
        ]
        prompts = [
            self.scheme.prompt(p, order) for own in passages for order in orders for p in own
        ]
        found: list[list[Entity]] = [[] for _ in prompts]
        for job, spans in self._decoder.decode(prompts, end_penalty=settings.end_penalty):
            found[job] = [Entity(s.start, s.end, self.labels[s.label], s.score) for s in spans]
            progress(len(documents) / len(prompts))

        answers, tagged = iter(found), []
        for document, own in zip(documents, passages, strict=True):
            entities = majority([gather(own, [next(answers) for _ in own]) for _ in orders])
            if not self.scheme.task.nested:
                entities = without_overlaps(entities)
            tagged.append(
                document.with_entities(e for e in entities if (e.score or 0) >= threshold)
            )
        return tagged

    def save(self, folder: str | Path) -> None:
        """Writes a self-contained model folder, which must be new or empty."""
        scheme = self.scheme
        saved = SavedModel(
            scheme.architecture,
            self.params,
            scheme.subwords,
            scheme.task,
            self.settings,
            self.history,
        )
        write_model(Path(folder).expanduser(), saved)

    def export(self, folder: str | Path) -> None:
        """Writes a Hugging Face folder, for transformers and the engines that convert from it."""
        write_hugging_face(Path(folder).expanduser(), self.params, self.scheme, self.settings)

    @classmethod
    def load(cls, name: str | Path, *, dtype: str = "auto") -> "Tagger":
        """`name` is a model folder, or the id of one on the Hugging Face hub."""
        saved = read_model(find_model(name))
        scheme = TextScheme(saved.task, saved.subwords, saved.architecture)
        model = Seq2Seq(saved.architecture, *matmul_types(dtype))
        return cls(model, saved.params, scheme, saved.predict, saved.history)


def decoding_orders(labels: Sequence[str], settings: PredictSettings) -> list[Order]:
    if settings.votes > 1:
        return type_orders(labels, seed=0, count=settings.votes)
    if not settings.order:
        return [LEFT_TO_RIGHT]
    order = tuple(label.strip() for label in settings.order.split(","))
    if sorted(order) != sorted(labels):
        raise OadaError(f"predict.order must name each label once, as in {','.join(labels)}.")
    return [order]


def _untagged(text: str | Document) -> Document:
    if not isinstance(text, str | Document):
        raise TypeError(f"Only a string or a Document can be tagged, not {text!r:.40}.")
    return Document(text) if isinstance(text, str) else text.with_entities(())
