"""This project's side of each race, and the matmul ceiling."""

import time
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from benchmarks.workloads import Workload
from oada_jax import Document, Tagger
from oada_jax.models.int8 import int8_matmul, quantize
from oada_jax.models.matmul import matmul
from oada_jax.models.params import Params
from oada_jax.preprocessing.generation import generate, load_generator
from oada_jax.preprocessing.orders import LEFT_TO_RIGHT
from oada_jax.recipes.single import final_params, prepare
from oada_jax.runtime import matmul_types
from oada_jax.training.criterion import Example

type Batches = Sequence[Sequence[Example]]


class Training:
    def __init__(self, workload: Workload) -> None:
        self.settings, self.shots = workload.settings, workload.shots()
        self.scheme, self.trainer = prepare(self.shots, self.settings, pretokenized=True)

    def compile(self) -> None:
        """Takes a step in each of the run's shapes, and goes back to the start."""
        start = jax.tree.map(np.array, self.trainer.state)
        for step in self.trainer.compiling_steps():
            self.trainer.resume(jax.tree.map(np.array, start._replace(step=np.int32(step))))
            self.trainer.update()
        self.trainer.resume(start)

    def batches(self) -> Batches:
        return [self.trainer.schedules[0].examples(step) for step in range(self.trainer.steps)]

    def train(self, batches: Batches) -> list[float]:
        """As many next steps as there are batches. It makes them again, as it would in a run."""
        return [self.trainer.update()["loss"] for _ in batches]

    def finish(self) -> None:
        while self.trainer.done < self.trainer.total_steps:
            self.trainer.update()

    def operations_per_pair(self) -> float:
        passes = 2 if self.settings.train.rank else 3  # Fixed weights need no gradient.
        pairs = [pair for batch in self.batches() for pair in batch]
        return passes * _dense_operations(self.trainer.params, pairs)

    def save(self, folder: Path) -> None:
        passages = [p for shot in self.shots for p in self.scheme.passages(shot, pretokenized=True)]
        params = final_params(self.scheme, self.trainer, passages)
        tagger = Tagger(self.trainer.model, params, self.scheme, self.settings.predict)
        tagger.save(folder / "tagger")
        if self.scheme.name in ("text", "tags"):  # The schemes that have peers.
            tagger.export(folder / "exported")


class Prediction:
    def __init__(self, folder: Path, dtype: str = "auto") -> None:
        self.tagger = Tagger.load(folder / "tagger", dtype=dtype)

    def predict(self, texts: Sequence[str]) -> list[Document]:
        return self.tagger.predict(texts, pretokenized=True)

    def operations_per_sentence(self, predictions: Sequence[Document]) -> float:
        scheme = self.tagger.scheme
        passages = [p for d in predictions for p in scheme.passages(d, pretokenized=True)]
        pairs = [scheme.example(passage, LEFT_TO_RIGHT) for passage in passages]
        return _dense_operations(self.tagger.params, pairs) * len(pairs) / len(predictions)


class Sampling:
    def __init__(self, name: str) -> None:
        self.generator = load_generator(name, "auto")

    def sample(self, prompts: Sequence[str], count: int) -> list[list[str]]:
        return generate(self.generator, prompts, count=count, seed=0, title="paraphrase")


def _dense_operations(params: Params, pairs: Sequence[Example]) -> float:
    """In a mean pair's forward pass, without padding, attention or other orderings."""
    source, target = np.mean([(len(pair.source), len(pair.target)) for pair in pairs], axis=0)
    return sum(
        2 * weight.size * (target if path[0] == "decoder" else source)
        for path, weight in flatten_dict(params).items()
        if path[-1] == "weight"
    )


class Ceiling:
    def device(self) -> str:
        return jax.devices()[0].device_kind

    def rates(self, rows: int) -> dict[str, float]:
        """Operations a second of a bare rows x 768 x 3072 matmul, for trained and fixed weights."""
        dtype, int8 = matmul_types()
        x = jax.random.normal(jax.random.key(0), (rows, 768), dtype)
        weight = jax.random.normal(jax.random.key(1), (3072, 768), dtype)
        plain = jax.jit(lambda a, b: matmul(a, b, transpose_right=True, dtype=dtype))
        ways = {"trained": (plain, x, weight), "fixed": (plain, x, weight)}
        if int8:
            ways["fixed"] = jax.jit(int8_matmul), x.astype(float), quantize(weight.astype(float))
        rates = {}
        for name, (multiply, *operands) in ways.items():
            seconds = []
            for _ in range(50):
                started = time.perf_counter()
                multiply(*operands).block_until_ready()
                seconds.append(time.perf_counter() - started)
            rates[name] = 2 * rows * weight.size / min(seconds)
        return rates
