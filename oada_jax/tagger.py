"""The Python API: a tagger that fits, predicts, saves and loads."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from oada_jax import devices
from oada_jax.data.language import warn_if_unsuited
from oada_jax.decoding.voting import at_least, majority, vote, without_overlaps
from oada_jax.document import Document, Entity, untagged
from oada_jax.errors import OadaError
from oada_jax.export import export_tagger
from oada_jax.model_folder import SavedModel, find_model, read_model, write_model
from oada_jax.models.members import Members
from oada_jax.models.network import Network
from oada_jax.models.params import Params, merge
from oada_jax.models.pretrained import is_encoder
from oada_jax.runtime import matmul_types
from oada_jax.schemes.passages import WINDOW_TOKENS, gather
from oada_jax.schemes.scheme import Scheme
from oada_jax.settings import AugmentSettings, PredictSettings


class Tagger:
    def __init__(
        self,
        model: Network,
        params: Params,
        scheme: Scheme,
        settings: PredictSettings,
        history: Mapping[str, Any] | None = None,
        members: Members | None = None,
    ) -> None:
        """`history` is how it was trained: `backbone`, `documents`, `entities` and `losses`.

        In an ensemble, each of the `members` adds parameters of its own to `params`.
        """
        self.model, self.params, self.scheme, self.settings = model, params, scheme, settings
        self.history, self.members = history or {}, members or Members()
        self._warned = False  # About the language.

    @staticmethod
    def fit(
        documents: Iterable[Document],
        *,
        recipe: str = "balanced",
        unlabelled: Iterable[str | Document] | None = None,
        labels: Mapping[str, str] | None = None,
        backbone: str | Path | None = None,
        scheme: str | None = None,
        steps: int | None = None,
        seed: int = 0,
        augment: str = "",
        paraphraser: str = AugmentSettings.paraphraser,
        members: int | None = None,
        student_layers: int | None = None,
    ) -> "Tagger":
        """Trains on labelled documents. `labels` gives plain words, such as {"PER": "person"}.

        `recipe` is "fast", "balanced" or "best", and the arguments after `labels` override it.
        With `unlabelled` texts, the result is a small student that has learned from them too.
        Fewer `student_layers` make it faster, and less accurate.
        `augment` names augmenters, joined by commas. Several `members` make an ensemble that votes.
        """
        # Recipes build taggers; loading needs none of them.
        from oada_jax.recipes import presets, student

        documents = list(documents)
        if not all(isinstance(document, Document) for document in documents):
            raise TypeError("Tagger.fit takes Documents, such as those from oada_jax.read(path).")
        if isinstance(unlabelled, str | Path):
            raise TypeError("unlabelled takes a list of texts, not one text or a file's name.")
        if student_layers is not None and unlabelled is None:
            raise OadaError("The student's layers are set, but a student needs unlabelled text.")
        backbone = str(backbone or presets.default_backbone([d.text for d in documents]))
        scheme = scheme or ("spans" if is_encoder(backbone) else "text")
        chosen = {"seed": seed, "model.label_names": dict(labels or {})}
        chosen |= {"train.steps": steps, "train.members": members, "student.layers": student_layers}
        settings = presets.recipe_settings(recipe, backbone, scheme).but(
            {key: value for key, value in chosen.items() if value is not None}
        )
        wanted = AugmentSettings.copies * settings.train.members
        variants = AugmentSettings.sufficient(augment, str(paraphraser), wanted)
        return student.fit(documents, unlabelled, replace(settings, augment=variants))[0]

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

        `pretokenized` is for a corpus's sentences: they are read whole, and entities start and end
        only at whitespace. `progress` is called with each further share of the documents that is
        done. `threshold`, `order`, `votes`, `end_penalty` and `voting` override its `predict`
        settings.
        """
        if isinstance(texts, str | Document):
            return self._predict([texts], **options)[0]
        return self._predict(list(texts), **options)

    def ballots(
        self,
        texts: Sequence[str | Document],
        *,
        pretokenized: bool = False,
        progress: Callable[[float], object] = lambda documents: None,
        **options: Any,
    ) -> list[list[Document]]:
        """For each text, each member's tagging; or one tagging, if they vote by logits."""
        settings, scheme = replace(self.settings, **options), self.scheme
        orders = scheme.orders(settings)
        size = WINDOW_TOKENS if pretokenized else scheme.task.window
        documents = list(map(untagged, texts))
        passages = [scheme.passages(d, pretokenized=pretokenized, size=size) for d in documents]
        jobs = [(passage, order) for own in passages for order in orders for passage in own]
        self._warned = self._warned or warn_if_unsuited(
            self.history.get("backbone", ""), [document.text for document in documents]
        )
        if settings.voting == "logits":
            voters, findings = 1, iter([scheme.find_together(self.model, self._each_member, jobs)])
        else:
            voters = max(1, len(self.members))
            findings = (scheme.find(self.model, own, jobs, settings) for own in self._each_member())

        ballots: list[list[Document]] = [[] for _ in documents]
        for finding in findings:
            found: list[list[Entity]] = [[] for _ in jobs]
            for job, entities in finding:
                found[job] = entities
                progress(len(documents) / len(jobs) / voters)
            answers = iter(found)
            for document, own, taggings in zip(documents, passages, ballots, strict=True):
                entities = majority([gather(own, [next(answers) for _ in own]) for _ in orders])
                kept = entities if scheme.task.nested else without_overlaps(entities)
                taggings.append(document.with_entities(kept))
        return ballots

    def elect(self, taggings: Sequence[Document], settings: PredictSettings) -> Document:
        """A document's tagging, from its `ballots`."""
        elected = vote(taggings, by=settings.voting) if taggings[1:] else taggings[0]
        return at_least(settings.threshold, elected)

    def _predict(
        self,
        texts: Sequence[str | Document],
        *,
        pretokenized: bool = False,
        progress: Callable[[float], object] = lambda documents: None,
        **options: Any,
    ) -> list[Document]:
        settings = replace(self.settings, **options)
        ballots = self.ballots(texts, pretokenized=pretokenized, progress=progress, **options)
        return [self.elect(own, settings) for own in ballots]

    @cached_property
    def _shared_weights(self) -> Params:
        return devices.replicate(self.model.frozen(self.params))

    def _each_member(self) -> Iterator[Params]:
        if not self.members:
            yield self._shared_weights
        for own in self.members:
            yield merge(self._shared_weights, devices.replicate(self.model.frozen(own)))

    def save(self, folder: str | Path) -> None:
        """Writes a self-contained model folder, which must be new or empty."""
        saved = SavedModel(self.params, self.scheme, self.settings, self.history, self.members)
        write_model(Path(folder).expanduser(), saved)

    def export(self, folder: str | Path) -> None:
        """Writes a Hugging Face folder, for transformers and the engines that convert from it."""
        if self.members:
            raise OadaError("A Hugging Face folder holds one model, and this is an ensemble.")
        export_tagger(Path(folder).expanduser(), self.params, self.scheme, self.settings)

    @classmethod
    def load(cls, name: str | Path, *, dtype: str = "auto") -> "Tagger":
        """`name` is a model folder, or the id of one on the Hugging Face hub."""
        saved = read_model(find_model(name))
        return cls(saved.scheme.network(saved.scheme.architecture, *matmul_types(dtype)), *saved)
