"""A config in, a workdir out."""

import json
import platform
import shutil
import time
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from oada_jax.atomic import write_atomically
from oada_jax.cluster import from_leader
from oada_jax.data.corpora import find_corpus
from oada_jax.data.jsonl import to_jsonl
from oada_jax.document import Document
from oada_jax.prompting.client import check_endpoint
from oada_jax.runs import run_for
from oada_jax.runtime import matmul_types, peak_gigabytes
from oada_jax.settings import Settings
from oada_jax.workdir import open_workdir

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "transformers", "tokenizers")


def run(settings: Settings, address: str | Path) -> str:
    """Trains, or resumes; then scores the evaluation set. Gives a summary to print."""
    started = time.perf_counter()
    if settings.icl.endpoint:
        check_endpoint(settings.icl.endpoint)  # Before config.json records it.
    corpus = find_corpus(settings.data.corpus)
    training_set, gold = corpus.training_set(settings.data), corpus.evaluation_set(settings.data)
    job = run_for(settings, corpus.pretokenized)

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
            "peak_gigabytes": peak_gigabytes(),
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
