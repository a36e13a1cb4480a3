"""What every scheme does: documents to examples for training, and passages to entities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from oada_jax.document import Document, Entity
from oada_jax.errors import OadaError
from oada_jax.models.architecture import Architecture
from oada_jax.models.network import Network
from oada_jax.models.params import Params
from oada_jax.models.subwords import Subwords
from oada_jax.preprocessing.orders import Order, decoding_orders, instruction
from oada_jax.preprocessing.perturbations import Sentence
from oada_jax.schemes.passages import WINDOW_TOKENS, Passage, split_passages
from oada_jax.settings import ModelSettings, PredictSettings, Settings
from oada_jax.training.criterion import Criterion, Example


@dataclass(frozen=True, kw_only=True)
class Task:
    """What a tagger was trained to do, which prediction must repeat."""

    names: Mapping[str, str]  # Each label's plain words.
    nested: bool  # Whether entities may overlap.
    instructions: bool
    layers: int = 1  # The most entities that share a word.
    coverage: Sequence[float] = (1.0,)  # Each layer's entities, as a share of the training text.
    touching: Sequence[str] = ()  # The labels of which two entities may stand side by side.
    # Tokens of raw text to tag at a time. On more than it was trained on, a model stops too early.
    window: int = WINDOW_TOKENS


class Scheme(ABC):
    name: ClassVar[str]
    backbone: ClassVar[type[Network]]  # The kind of pretrained model that it starts from.
    network: ClassVar[type[Network]]
    has_orders: ClassVar[bool]  # Whether its targets list entities, and so can follow an order.
    averages_logits: ClassVar[bool] = False  # Whether it has `find_together`.

    def __init__(self, task: Task, subwords: Subwords, architecture: Architecture) -> None:
        self.task, self.subwords, self.architecture = task, subwords, architecture
        self.labels = tuple(task.names)
        if self.has_orders:
            self._check_source_fits()

    @staticmethod
    def masked_words(settings: ModelSettings) -> bool | None:
        """Whether it needs an encoder's pretrained word head. None takes it if there is one."""
        return False

    @cached_property
    def names(self) -> Mapping[str, str]:
        """The words that the model knows each label by."""
        return self.task.names

    def prefix(self, order: Order) -> tuple[int, ...]:
        """The tokens before a passage."""
        if not self.task.instructions:
            return self.architecture.opening_tokens
        words = instruction(order, self.names)
        return self.architecture.opening_tokens + self.subwords.encode(words)

    def orders(self, settings: PredictSettings) -> list[Order]:
        """To predict under. Refuses settings that the scheme cannot follow."""
        if settings.voting == "logits" and not self.averages_logits:
            raise OadaError(f"With the {self.name} scheme, predict.voting is span or word.")
        if (settings.votes > 1 or settings.order) and not self.has_orders:
            raise OadaError(
                f"The {self.name} scheme has no orders for predict.order or predict.votes."
            )
        return decoding_orders(self.labels, settings)

    def passages(
        self, document: Document, *, pretokenized: bool = False, size: int = WINDOW_TOKENS
    ) -> list[Passage]:
        return split_passages(document, self.subwords, pretokenized=pretokenized, size=size)

    def most_steps(self, passages: Sequence[Sentence]) -> float:
        """That are worth taking by default."""
        return math.inf

    def new_head(self, seed: int) -> Params:
        """The parameters that it needs besides the backbone's."""
        return {}

    @abstractmethod
    def example(self, passage: Sentence, order: Order) -> Example: ...

    @abstractmethod
    def criterion(self, model: Any, settings: Settings) -> Criterion: ...

    @abstractmethod
    def find(
        self,
        model: Any,
        weights: Params,
        jobs: Sequence[tuple[Sentence, Order]],
        settings: PredictSettings,
    ) -> Iterator[tuple[int, list[Entity]]]:
        """Each job's index and its entities in token offsets, in the order in which they finish."""

    def find_together(
        self,
        model: Any,
        members: Callable[[], Iterable[Params]],
        jobs: Sequence[tuple[Sentence, Order]],
    ) -> Iterator[tuple[int, list[Entity]]]:
        """As `find`, from the mean of the members' logits."""
        raise NotImplementedError

    def _check_source_fits(self) -> None:
        needed = len(self.prefix(self.labels)) + WINDOW_TOKENS + 1
        if 0 < self.architecture.absolute_positions < needed:
            raise OadaError(
                f"The names of {len(self.labels)} labels and a window of text need {needed} "
                f"positions, and the backbone has {self.architecture.absolute_positions}. "
                "Shorten the names, or switch oada.instructions off."
            )
