"""A config in, a workdir out."""

import json
import platform
import shutil
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax

from oada_jax.atomic import write_atomically
from oada_jax.cluster import from_leader, gather
from oada_jax.data.corpora import find_corpus
from oada_jax.data.jsonl import to_jsonl
from oada_jax.document import Document
from oada_jax.evaluation.scores import score
from oada_jax.evaluation.terminal import printable, show
from oada_jax.preprocessing.generation import load_generator
from oada_jax.progress import TextBar
from oada_jax.recipes import paraphraser, single
from oada_jax.runtime import matmul_types
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger
from oada_jax.workdir import open_workdir

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers", "tokenizers")
_EXAMPLES_SHOWN = 6


class Evaluation(NamedTuple):
    predictions: Sequence[Document]
    results: dict[str, Any]
    summary: str


class TaggerRun:
    def __init__(self, settings: Settings, pretokenized: bool) -> None:
        self.settings, self.pretokenized = settings, pretokenized

    def fit(self, documents: Sequence[Document], workdir: Path | None) -> Any:
        return single.fit(documents, self.settings, pretokenized=self.pretokenized, workdir=workdir)

    def save(self, model: Any, folder: Path) -> None:
        model.save(folder)

    def load(self, folder: Path) -> Any:
        return Tagger.load(folder, dtype=self.settings.model.dtype)

    def evaluate(self, model: Any, gold: Sequence[Document], *, together: bool) -> Evaluation:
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


class ParaphraserRun(TaggerRun):
    def fit(self, documents: Sequence[Document], workdir: Path | None) -> Any:
        return paraphraser.fit(documents, self.settings, workdir)

    def save(self, model: Any, folder: Path) -> None:
        paraphraser.save(model, folder)

    def load(self, folder: Path) -> Any:
        return load_generator(str(folder), self.settings.model.dtype)

    def evaluate(self, model: Any, gold: Sequence[Document], *, together: bool) -> Evaluation:
        documents, results = paraphraser.evaluate(model, gold, self.settings.seed)
        shown = documents[:_EXAMPLES_SHOWN]
        lines = [
            line for d in shown for line in (d.text, *(f"  {s}" for s in d.fields["samples"][:2]))
        ]
        lines += ["", *(f"{name}: {value:.2f}" for name, value in results.items())]
        return Evaluation(documents, results, "\n".join(map(printable, lines)))


def run(settings: Settings, address: str | Path) -> str:
    """Trains, or resumes; then scores the evaluation set. Gives a summary to print."""
    started = time.perf_counter()
    corpus = find_corpus(settings.data.corpus)
    training_set, gold = corpus.training_set(settings.data), corpus.evaluation_set(settings.data)
    kind = ParaphraserRun if settings.model.scheme == "paraphrase" else TaggerRun
    job = kind(settings, corpus.pretokenized)

    with open_workdir(address, settings, training_set) as workdir:

        def in_workdir(work: Callable[[Path], Any]) -> Any:
            return from_leader(lambda: work(workdir) if workdir else None)

        timings: dict[str, float] = {}
        if in_workdir(lambda folder: (folder / "model").exists()):
            steps = resumed_from = in_workdir(_steps_logged)
            trained = time.perf_counter()
            evaluation = in_workdir(
                lambda folder: job.evaluate(job.load(folder / "model"), gold, together=False)
            )
        else:
            model, (losses, _, resumed_from, timings) = job.fit(training_set, workdir)
            in_workdir(lambda folder: job.save(model, folder / "model"))
            steps, trained = len(losses), time.perf_counter()
            evaluation = job.evaluate(model, gold, together=True)
        timings |= {"train_seconds": trained - started}
        timings |= {"predict_seconds": time.perf_counter() - trained}
        results = {
            **evaluation.results,
            "evaluated_on": settings.data.evaluate_on,
            "sentences": len(gold),
            "steps": steps,
            "resumed_from": resumed_from,
            "backbones": list(
                dict.fromkeys([settings.model.backbone, *settings.augment.generators])
            ),
            "timings": timings,
            **_environment(settings),
        }
        in_workdir(lambda folder: _finish(folder, evaluation.predictions, results))
    return f"{evaluation.summary}\n\nSaved in {address}"


def _steps_logged(workdir: Path) -> int:
    log = workdir / "metrics.jsonl"
    return log.read_bytes().count(b"\n") if log.exists() else 0


def _finish(workdir: Path, predictions: Sequence[Document], results: dict[str, Any]) -> None:
    write_atomically(workdir / "predictions.jsonl", to_jsonl(predictions))
    write_atomically(workdir / "results.json", json.dumps(results, indent=2) + "\n")
    shutil.rmtree(workdir / "members", ignore_errors=True)  # The model has them now.


def _environment(settings: Settings) -> dict[str, Any]:
    dtype, int8 = matmul_types(settings.model.dtype)
    return {
        "process_count": jax.process_count(),
        "device_count": jax.device_count(),
        "device": jax.devices()[0].device_kind,
        "matmul_dtype": dtype,
        "int8": int8,
        "versions": {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
    }
