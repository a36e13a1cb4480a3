"""A config in, a workdir out."""

import json
import platform
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax

from oada_jax.atomic import write_atomically
from oada_jax.data.corpora import find_corpus
from oada_jax.data.jsonl import to_jsonl
from oada_jax.document import Document
from oada_jax.evaluation.scores import Scores, score
from oada_jax.evaluation.terminal import show
from oada_jax.progress import TextBar
from oada_jax.recipes.single import fit
from oada_jax.settings import Settings
from oada_jax.tagger import Tagger
from oada_jax.workdir import claim

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers", "tokenizers")
_EXAMPLES_SHOWN = 6


class Outcome(NamedTuple):
    scores: Scores
    predictions: Sequence[Document]
    workdir: Path

    def summary(self) -> str:
        examples = [show(document) for document in self.predictions[:_EXAMPLES_SHOWN]]
        return "\n".join([*examples, "", self.scores.table(), "", f"Saved in {self.workdir}"])


def run(settings: Settings, workdir: Path) -> Outcome:
    """Trains, or resumes; then tags the evaluation set and scores it."""
    started = time.perf_counter()
    corpus = find_corpus(settings.data.corpus)
    training_set, gold = corpus.training_set(settings.data), corpus.evaluation_set(settings.data)

    with claim(workdir, settings, training_set):
        if (workdir / "model").exists():
            tagger = Tagger.load(workdir / "model", dtype=settings.model.dtype)
            steps = len(tagger.history.get("losses", ()))
            report = {"steps": steps, "resumed_from": steps}
        else:
            tagger, training = fit(
                training_set, settings, pretokenized=corpus.pretokenized, workdir=workdir
            )
            tagger.save(workdir / "model")
            report = training._asdict()
        trained = time.perf_counter()
        with TextBar(len(gold)) as bar:
            predictions = tagger.predict(
                gold, pretokenized=corpus.pretokenized, progress=bar.update
            )
        finished = time.perf_counter()

        scores = score(gold, predictions)
        results = {
            **scores.to_dict(),
            "evaluated_on": settings.data.evaluate_on,
            "sentences": len(gold),
            "steps": report.pop("steps"),
            "resumed_from": report.pop("resumed_from"),
            "backbones": [settings.model.backbone],
            "timings": {
                **report,
                "train_seconds": trained - started,
                "predict_seconds": finished - trained,
            },
            **_environment(tagger),
        }
        write_atomically(workdir / "predictions.jsonl", to_jsonl(predictions))
        write_atomically(workdir / "results.json", json.dumps(results, indent=2) + "\n")
    return Outcome(scores, predictions, workdir)


def _environment(tagger: Tagger) -> dict[str, Any]:
    return {
        "process_count": jax.process_count(),
        "device_count": jax.device_count(),
        "device": jax.devices()[0].device_kind,
        "matmul_dtype": tagger.model.dtype,
        "int8": tagger.model.int8,
        "versions": {"python": platform.python_version(), **{n: version(n) for n in _LIBRARIES}},
    }
