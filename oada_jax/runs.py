"""The two kinds of experiment: how a tagger or a paraphraser is trained, kept and scored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import jax

from oada_jax.cluster import gather
from oada_jax.document import Document
from oada_jax.evaluation.scores import score
from oada_jax.evaluation.terminal import printable, show
from oada_jax.models.pretrained import Backbone
from oada_jax.preprocessing.generation import load_generator
from oada_jax.progress import TextBar
from oada_jax.recipes import paraphraser, single
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger
from oada_jax.training.loop import TrainReport

_EXAMPLES_SHOWN = 6


class Evaluation(NamedTuple):
    predictions: Sequence[Document]
    results: dict[str, Any]
    summary: str


@dataclass(frozen=True)
class Run(ABC):
    settings: Settings
    pretokenized: bool

    @abstractmethod
    def fit(
        self, documents: Sequence[Document], workdir: Path | None
    ) -> tuple[Any, TrainReport]: ...

    @abstractmethod
    def save(self, model: Any, folder: Path) -> None: ...

    @abstractmethod
    def load(self, folder: Path) -> Any: ...

    @abstractmethod
    def evaluate(self, model: Any, gold: Sequence[Document], *, together: bool) -> Evaluation:
        """`together` means that every process has the model and makes this call."""


class TaggerRun(Run):
    def fit(
        self, documents: Sequence[Document], workdir: Path | None
    ) -> tuple[Tagger, TrainReport]:
        return single.fit(documents, self.settings, pretokenized=self.pretokenized, workdir=workdir)

    def save(self, model: Tagger, folder: Path) -> None:
        model.save(folder)

    def load(self, folder: Path) -> Tagger:
        return Tagger.load(folder, dtype=self.settings.model.dtype)

    def evaluate(self, model: Tagger, gold: Sequence[Document], *, together: bool) -> Evaluation:
        """Together, each process tags every n-th sentence."""
        number, count = (jax.process_index(), jax.process_count()) if together else (0, 1)
        with TextBar(len(gold[number::count])) as bar:
            own = model.ballots(
                gold[number::count], pretokenized=self.pretokenized, progress=bar.update
            )
        shares = gather(own) if together else [own]
        ballots = [shares[at % count][at // count] for at in range(len(gold))]
        predictions = [model.elect(taggings) for taggings in ballots]
        scores = score(gold, predictions)
        results, lines = (
            scores.to_dict(),
            [*map(show, predictions[:_EXAMPLES_SHOWN]), "", scores.table()],
        )
        if model.members:
            f1s = [score(gold, own).micro.f1 for own in zip(*ballots, strict=True)]
            results["member_f1"] = f1s
            lines.append(f"\nF1 of each member alone: {', '.join(f'{f1:.2f}' for f1 in f1s)}")
        return Evaluation(predictions, results, "\n".join(lines))


class ParaphraserRun(Run):
    def fit(
        self, documents: Sequence[Document], workdir: Path | None
    ) -> tuple[Backbone, TrainReport]:
        return paraphraser.fit(documents, self.settings, workdir)

    def save(self, model: Backbone, folder: Path) -> None:
        paraphraser.save(model, folder)

    def load(self, folder: Path) -> Backbone:
        return load_generator(str(folder), self.settings.model.dtype)

    def evaluate(self, model: Backbone, gold: Sequence[Document], *, together: bool) -> Evaluation:
        documents, results = paraphraser.evaluate(model, gold, self.settings.seed)
        shown = documents[:_EXAMPLES_SHOWN]
        lines = [
            line for d in shown for line in (d.text, *(f"  {s}" for s in d.fields["samples"][:2]))
        ]
        lines += ["", *(f"{name}: {value:.2f}" for name, value in results.items())]
        return Evaluation(documents, results, "\n".join(map(printable, lines)))
