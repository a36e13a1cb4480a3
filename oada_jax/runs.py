"""The kinds of experiment: how a tagger, a prompter or a paraphraser is made, kept and scored."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax

from oada_jax.atomic import new_folder, write_atomically
from oada_jax.cluster import from_leader, gather
from oada_jax.data.corpora import find_corpus
from oada_jax.data.jsonl import to_jsonl
from oada_jax.data.reading import read
from oada_jax.document import Document
from oada_jax.errors import OadaError
from oada_jax.evaluation.calibration import calibration
from oada_jax.evaluation.scores import score
from oada_jax.evaluation.terminal import printable, show
from oada_jax.models.members import Members
from oada_jax.models.pretrained import Backbone
from oada_jax.preprocessing.generation import load_generator
from oada_jax.progress import TextBar
from oada_jax.prompting.prompter import UNANSWERED, UNGROUNDED, Prompter
from oada_jax.recipes import paraphraser, student
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger
from oada_jax.training.loop import TrainReport

_EXAMPLES_SHOWN = 6
_TEACHER_F1 = "teacher_f1"
_MOST_UNANSWERED = 0.1  # As a share of the sentences. Past it, a score would measure the server.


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
        data, corpus = self.settings.data, find_corpus(self.settings.data.corpus)

        def assess(teacher: Tagger) -> dict[str, float]:
            evaluation = self.evaluate(teacher, corpus.evaluation_set(data), together=True)
            return {_TEACHER_F1: evaluation.results["f1"]}

        return student.fit(
            documents,
            corpus.unlabelled() if data.unlabelled else None,
            self.settings,
            pretokenized=self.pretokenized,
            workdir=workdir,
            assess=assess,
        )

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
        elect = partial(model.elect, settings=model.settings)
        predictions, results, summary = _scored(gold, list(map(elect, ballots)))
        if ballots[0][1:]:
            alone = ([elect([ballot]) for ballot in own] for own in zip(*ballots, strict=True))
            f1s = [score(gold, own).micro.f1 for own in alone]
            results["member_f1"] = f1s
            summary += f"\n\nF1 of each member alone: {', '.join(f'{f1:.2f}' for f1 in f1s)}"
        if _TEACHER_F1 in model.history:
            results[_TEACHER_F1] = model.history[_TEACHER_F1]
            summary += f"\n\nF1 of its teacher: {results[_TEACHER_F1]:.2f}"
        return Evaluation(predictions, results, summary)


class PrompterRun(Run):
    """Its model is its demonstrations. An endpoint's replies are kept beside it, in `replies/`."""

    def fit(
        self, documents: Sequence[Document], workdir: Path | None
    ) -> tuple[Prompter, TrainReport]:
        if self.settings.augment.names or self.settings.train.members > 1:
            raise OadaError("The icl scheme trains nothing: it has no augmenters and no members.")
        return self._prompter(documents, workdir), TrainReport([], Members(), 0, {})

    def save(self, model: Prompter, folder: Path) -> None:
        with new_folder(folder) as draft:
            write_atomically(draft / "demonstrations.jsonl", to_jsonl(model.documents))
            write_atomically(draft / "prompt.txt", model.prompt("TEXT") + "\n")

    def load(self, folder: Path) -> Prompter:
        return self._prompter(read(folder / "demonstrations.jsonl"), folder.parent)

    def evaluate(self, model: Prompter, gold: Sequence[Document], *, together: bool) -> Evaluation:
        """The leader asks alone, so that `icl.concurrency` bounds the whole run."""
        if together:
            return from_leader(lambda: self.evaluate(model, gold, together=False))
        with TextBar(len(gold)) as bar:
            predictions = model.predict(
                gold, pretokenized=self.pretokenized, progress=bar.update, strict=False
            )
        unanswered = sum(UNANSWERED in document.fields for document in predictions)
        ungrounded = sum(document.fields.get(UNGROUNDED, 0) for document in predictions)
        note = f"{unanswered} of {len(gold)} sentences got an empty, cut-off or unreadable reply"
        if unanswered > _MOST_UNANSWERED * len(gold):
            raise OadaError(f"{note}, too many to score. The same command asks for them again.")
        _, results, summary = _scored(gold, predictions)
        summary += f"\n\n{note}, and their entities count as missed." * bool(unanswered)
        counts = {UNANSWERED: unanswered, UNGROUNDED: ungrounded}
        return Evaluation(predictions, results | counts, summary)

    def _prompter(self, documents: Sequence[Document], workdir: Path | None) -> Prompter:
        cache = workdir / "replies" if workdir else None
        return Prompter(documents, self.settings, pretokenized=self.pretokenized, cache=cache)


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


def run_for(settings: Settings, pretokenized: bool) -> Run:
    kinds: dict[str, type[Run]] = {"paraphrase": ParaphraserRun, "icl": PrompterRun}
    return kinds.get(settings.model.scheme, TaggerRun)(settings, pretokenized)


def _scored(gold: Sequence[Document], predictions: Sequence[Document]) -> Evaluation:
    scores, calibrated = score(gold, predictions), calibration(gold, predictions)
    lines = [*map(show, predictions[:_EXAMPLES_SHOWN]), "", scores.table()]
    return Evaluation(predictions, scores.to_dict() | calibrated._asdict(), "\n".join(lines))
