"""A trained tagger: it predicts, saves and loads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

from tqdm.auto import tqdm

from oada_jax.decoding.loop import Decoder
from oada_jax.decoding.voting import majority, without_overlaps
from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError
from oada_jax.export import write_hugging_face
from oada_jax.model_folder import SavedModel, read_model, write_model
from oada_jax.models.params import Params
from oada_jax.models.seq2seq import Seq2Seq
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT, Order, type_orders
from oada_jax.runtime import matmul_types
from oada_jax.schemes.text import TextScheme
from oada_jax.settings import PredictSettings


class Tagger:
    def __init__(
        self, model: Seq2Seq, params: Params, scheme: TextScheme, settings: PredictSettings
    ) -> None:
        self.model, self.params, self.scheme, self.settings = model, params, scheme, settings
        self._decoder = Decoder(model, model.frozen(params), scheme.grammar())

    @property
    def labels(self) -> tuple[str, ...]:
        return self.scheme.labels

    @overload
    def predict(self, texts: str | Document, **options: Any) -> Document: ...

    @overload
    def predict(self, texts: Sequence[str | Document], **options: Any) -> list[Document]: ...

    def predict(
        self,
        texts: str | Document | Sequence[str | Document],
        *,
        pretokenized: bool = False,
        progress: bool = False,
        **options: Any,
    ) -> Document | list[Document]:
        """A Document for a text, or a list for a list. A Document's own entities are ignored.

        In `pretokenized` text, entities start and end only at whitespace.
        `order`, `votes` and `end_penalty` override the `predict` settings it was trained with.
        """
        if isinstance(texts, str | Document):
            return self.predict([texts], pretokenized=pretokenized, progress=progress, **options)[0]
        documents = [Document(t) if isinstance(t, str) else t.with_entities(()) for t in texts]
        settings = replace(self.settings, **options)
        orders = decoding_orders(self.labels, settings)
        jobs = [
            (number, ballot, passage)
            for number, document in enumerate(documents)
            for passage in self.scheme.passages(document, pretokenized=pretokenized)
            for ballot in range(len(orders))
        ]
        prompts = [self.scheme.prompt(passage, orders[ballot]) for _, ballot, passage in jobs]
        decoded = self._decoder.decode(prompts, end_penalty=settings.end_penalty)

        ballots: list[list[list[Entity]]] = [[[] for _ in orders] for _ in documents]
        for job, spans in tqdm(decoded, "predict", len(jobs), unit="text", disable=not progress):
            number, ballot, passage = jobs[job]
            for start, end, label, score in spans:
                if entity := passage.to_characters(Entity(start, end, self.labels[label], score)):
                    ballots[number][ballot].append(entity)
        elected = map(majority, ballots)
        if not self.scheme.task.nested:
            elected = map(without_overlaps, elected)
        return list(map(Document.with_entities, documents, elected))

    def save(self, folder: str | Path) -> None:
        """Writes a self-contained model folder, which must be new or empty."""
        scheme = self.scheme
        saved = SavedModel(
            self.model.architecture, self.params, scheme.subwords, scheme.task, self.settings
        )
        write_model(Path(folder), saved)

    def export(self, folder: str | Path) -> None:
        """Writes a Hugging Face folder, for transformers and the engines that convert from it."""
        write_hugging_face(Path(folder), self.params, self.scheme, self.settings)

    @classmethod
    def load(cls, folder: str | Path, *, dtype: str = "auto") -> "Tagger":
        saved = read_model(Path(folder))
        scheme = TextScheme(saved.task, saved.subwords, saved.architecture)
        model = Seq2Seq(saved.architecture, *matmul_types(dtype))
        return cls(model, saved.params, scheme, saved.predict)


def decoding_orders(labels: Sequence[str], settings: PredictSettings) -> list[Order]:
    if settings.votes > 1:
        return type_orders(labels, seed=0, count=settings.votes)
    if not settings.order:
        return [LEFT_TO_RIGHT]
    order = tuple(label.strip() for label in settings.order.split(","))
    if sorted(order) != sorted(labels):
        raise OadaError(f"predict.order must name each label once, as in {','.join(labels)}.")
    return [order]
